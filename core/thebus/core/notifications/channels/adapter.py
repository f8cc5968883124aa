"""What the dispatcher hands to a channel, and what it hears back."""

from collections.abc import Awaitable, Callable
from datetime import datetime
from typing import Literal, NamedTuple
from uuid import UUID


class Letter(NamedTuple):
    id: UUID
    """The notification's, so it is the same on every attempt."""
    address: str
    name: str | None
    subject: str | None
    body: str
    html: str | None
    unsubscribe_url: str | None
    now: datetime


class Verdict(NamedTuple):
    kind: Literal["sent", "retry", "rejected", "gone", "misconfigured"]
    reason: str = ""
    """In words for an operator, with no address or secret."""
    not_before: float | None = None
    """In seconds."""


Adapter = Callable[[Letter], Awaitable[Verdict]]
