"""A message in JSON, as pulls, history, dead letters and pushes all show it.

msgspec passes a payload through untouched, as Pydantic cannot.
"""

from datetime import datetime
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw

from thebus.core.bus.messages.history import Message

Payload = Annotated[Raw, Meta(description="Any JSON value, byte for byte as published.")]


class Wire(msgspec.Struct, rename="camel", omit_defaults=True, kw_only=True, gc=False):
    pass


class Content(Wire, kw_only=True):
    producer: str
    published_at: Annotated[datetime, Meta(tz=True)]
    headers: Annotated[dict[str, str], Meta(description="The `X-Bus-*` headers of the publish.")]
    payload: Payload
    ordering_key: str | None = None
    traceparent: str | None = None


def content(message: Message) -> dict[str, Any]:
    return {
        "producer": message.producer,
        "published_at": message.published_at,
        "headers": message.headers,
        "payload": Raw(message.payload),
        "ordering_key": message.ordering_key,
        "traceparent": message.traceparent,
    }
