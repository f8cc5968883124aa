"""Reading topics."""

from typing import Annotated

from fastapi import Query, Response

from thebus.core.base.models import Id, Model
from thebus.core.bus.messages.content import content
from thebus.core.bus.stats.models import Topic
from thebus.rest import routing, wire
from thebus.rest.routing import TheCaller, TheCore

router = routing.router("Topics")


class Topics(Model):
    topics: list[Topic]


@router.get("/topics")
async def list_topics(core: TheCore, caller: TheCaller) -> Topics:
    """The topics that the token has a scope for."""
    return Topics(topics=await core.stats.topics(caller))


@router.get(
    "/topics/{topic}/messages", responses={200: wire.described(wire.HistoryPage, "A page.")}
)
async def history(
    core: TheCore,
    caller: TheCaller,
    topic: str,
    from_id: Annotated[Id, Query(alias="fromId", description="Inclusive.")] = 0,
    limit: Annotated[int, Query(description="Clamped to 500.")] = 50,
) -> Response:
    """Stored messages by rising id, delivered or not. Needs `pub:TOPIC` or `read`."""
    parts = (
        [wire.StoredMessage(m.id, m.idempotency_key, **content(m)) for m in part]
        async for part in await core.history.page(caller, topic, from_id, limit)
    )
    return await wire.respond_in_parts(wire.HistoryPage(topic, []), parts)
