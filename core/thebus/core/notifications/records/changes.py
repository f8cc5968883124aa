"""Moves notifications from state to state. A final state commits together with its fact."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from datetime import datetime
from itertools import chain
from typing import NamedTuple, TypeVar
from uuid import UUID

import msgspec

from thebus.core.base.batcher import Batcher
from thebus.core.base.database import Database
from thebus.core.base.errors import OutdatedError
from thebus.core.base.names import OUTCOMES_TOPIC
from thebus.core.base.wakeups import Wakeups
from thebus.core.bus.catalog.routing import Routing, Routings
from thebus.core.bus.publishing.drafts import matches
from thebus.core.notifications.vocabulary import ChannelName, Status

T = TypeVar("T")

BATCH = 1000
TOO_LATE = "it could not be sent in time"
# Turns a JSON array into the argument of `thebus.change_notifications`.
CHANGES = "array(select c from json_populate_recordset(null::thebus.change, {}) c)"

PENDING = """
    select id, source_message_id, recipient_id, tenant_id, kind, channel, thebus.now()
    from thebus.notifications where {} limit {}
"""


class Heading(msgspec.Struct, gc=False):
    """What a fact says of its notification."""

    id: UUID
    source_message_id: UUID
    recipient_id: UUID
    tenant_id: str | None
    kind: str
    channel: ChannelName


class Change(NamedTuple):
    of: Heading
    at: datetime
    status: Status = "Pending"
    reason: str | None = None
    waiting: str | None = None
    scheduled_at: datetime | None = None
    tried: str | None = None


def as_json(changes: Iterable[Change], routing: Routing) -> str:
    rows = []
    for change in changes:
        row = {**change._asdict(), "id": change.of.id, "of": None}
        if change.status != "Pending":
            fact = msgspec.json.encode(fact_of(change))
            row |= {"fact": fact.decode(), "matches": matches(routing, {}, fact)}
        rows.append(row)
    return msgspec.json.encode(rows).decode()


def fact_of(change: Change) -> dict[str, object]:
    return {
        "notificationId": change.of.id,
        "sourceMessageId": change.of.source_message_id,
        "recipientUserId": change.of.recipient_id,
        "tenantId": change.of.tenant_id,
        "kind": change.of.kind,
        "channel": change.of.channel,
        "status": change.status,
        "reason": change.reason,
        "at": change.at,
    }


class Records:
    def __init__(self, db: Database, wakeups: Wakeups) -> None:
        self._db = db
        self._wakeups = wakeups
        self._routings = Routings(db)
        self._batcher = Batcher(self._commit, batch=BATCH, capacity=50 * BATCH)

    async def change(self, changes: Sequence[Change]) -> int:
        """Answers with how many were still pending, and so were changed."""
        return await self._batcher.submit(None, changes, len(changes))

    async def finish_all(self, status: Status, reason: str, where: str, *arguments: object) -> int:
        """Finish every notification that the condition finds. It must find only pending ones."""
        total = 0
        while rows := await self._db.fetch(PENDING.format(where, BATCH), *arguments):
            total += await self.change(
                [Change(Heading(*row[:-1]), row[-1], status, reason) for row in rows]
            )
        return total

    async def with_routing(self, commit: Callable[[Routing], Awaitable[T]]) -> T:
        """Run a commit that publishes facts, again if their topic has changed meanwhile."""
        while True:
            routing = await self._routings.of(OUTCOMES_TOPIC)
            try:
                return await commit(routing)
            except OutdatedError:
                self._routings.forget(routing)

    async def _commit(self, _: None, calls: list[Sequence[Change]]) -> list[int]:
        changed, woken = await self.with_routing(
            lambda routing: self._db.row(
                f"select * from thebus.change_notifications($1, {CHANGES.format('$2')})",
                *(routing.version, as_json(chain.from_iterable(calls), routing)),
            )
        )
        self._wakeups.ring(*woken)
        ids = set(changed)
        return [sum(change.of.id in ids for change in call) for call in calls]

    async def expire_notifications(self) -> None:
        overdue = "status = 'Pending' and expires_at <= (select thebus.now()) order by expires_at"
        await self.finish_all("Expired", TOO_LATE, overdue)
