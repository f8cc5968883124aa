"""Deliveries that used up their attempts: reading, requeueing and discarding them."""

from collections.abc import AsyncIterator
from typing import Annotated, Self

from pydantic import Field, model_validator
from sqlmodel import col, select

from thebus.core.access import audit
from thebus.core.access.scopes import ADMIN, READ, Caller
from thebus.core.base.database import Database
from thebus.core.base.models import Id, Input, Model, clamp
from thebus.core.base.names import IDENTITY_TOPIC
from thebus.core.base.wakeups import Wakeups
from thebus.core.bus.catalog.lookup import find_subscription
from thebus.core.bus.deliveries.tables import DeadLetterRow
from thebus.core.bus.messages.history import Message, read_in_parts
from thebus.core.bus.messages.tables import MessageRow

MAX_PAGE = 200

DeliveryIds = Annotated[list[Id], Field(max_length=10_000)]


class Requeue(Input):
    ids: DeliveryIds | None = None
    """Values of `deliveryId`. Left out or `null`: all. Empty: none."""


class Requeued(Model):
    requeued: int
    all: bool
    """Whether all were asked for."""


class Discard(Input):
    ids: DeliveryIds | None = None
    """Values of `deliveryId`."""
    all: bool = False
    """Must be true to discard them all."""

    @model_validator(mode="after")
    def _one_or_the_other(self) -> Self:
        if self.all == (self.ids is not None):
            raise ValueError("give either ids or all: true")
        return self


class Discarded(Model):
    discarded: int


class DeadLetters:
    def __init__(self, db: Database, wakeups: Wakeups) -> None:
        self._db = db
        self._wakeups = wakeups

    async def page(
        self, caller: Caller, name: str, from_id: int, limit: int
    ) -> AsyncIterator[list[tuple[DeadLetterRow, Message]]]:
        caller.require_on_subscription(name, f"sub:{name}", READ, mending=True)
        async with self._db.transaction() as session:
            subscription, topic = await find_subscription(session, name)
            if topic.name == IDENTITY_TOPIC:  # addresses are not for `read`
                caller.require(f"sub:{name}")
            size = select(MessageRow.size).where(
                MessageRow.topic_id == topic.id, MessageRow.id == DeadLetterRow.message_id
            )
            query = (
                select(DeadLetterRow, size.scalar_subquery())
                .where(DeadLetterRow.subscription_id == subscription.id)
                .where(DeadLetterRow.id >= from_id)
                .order_by(col(DeadLetterRow.id))
                .limit(clamp(limit, 1, MAX_PAGE))
            )
            rows = (await session.exec(query)).all()
        letters = {letter.message_id: letter for letter, _ in rows}
        sizes = {letter.message_id: size for letter, size in rows}
        return (
            sorted([(letters[m.id], m) for m in messages], key=lambda pair: pair[0].id)
            async for messages in read_in_parts(self._db, topic.id, sizes)
        )

    async def requeue(self, caller: Caller, name: str, asked: Requeue) -> Requeued:
        caller.require_on_subscription(name, f"sub:{name}", mending=True)
        requeued = await self._clear(caller, name, asked.ids, requeue=True)
        return Requeued(requeued=requeued, all=asked.ids is None)

    async def discard(self, caller: Caller, name: str, asked: Discard) -> Discarded:
        caller.require_on_subscription(name, ADMIN, mending=True)
        return Discarded(discarded=await self._clear(caller, name, asked.ids, requeue=False))

    async def _clear(self, caller: Caller, name: str, ids: list[int] | None, requeue: bool) -> int:
        async with self._db.transaction() as session:
            _, topic = await find_subscription(session, name)
            action = "dead.requeue" if requeue else "dead.discard"
            details = {"all": True} if ids is None else {"asked": len(ids), "ids": ids[:100]}
            audit.record(session, caller, action, name, details)
        total, cursor = 0, 0
        while cursor is not None:
            async with self._db.turn(("topic", topic.id)):
                cleared, cursor = await self._db.row(
                    "select * from thebus.clear_dead($1, $2, $3, $4)", name, requeue, ids, cursor
                )
            self._wakeups.ring(name)
            total += cleared
        return total
