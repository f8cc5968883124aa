"""Reads the catalog together with its counters."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

from sqlmodel import col, select

from thebus.core.access.scopes import METRICS, READ, Caller
from thebus.core.base.database import Database
from thebus.core.base.errors import NotFoundError
from thebus.core.base.names import RESERVED
from thebus.core.bus.catalog.lookup import find_subscription, find_topic
from thebus.core.bus.catalog.models import without_credentials
from thebus.core.bus.catalog.tables import SubscriptionRow, TopicRow
from thebus.core.bus.publishing.disk import Disk
from thebus.core.bus.stats.models import (
    DatabaseMetrics,
    Metrics,
    Queue,
    Subscription,
    SubscriptionMetrics,
    Topic,
    TopicMetrics,
    Totals,
)

OLDEST_SNAPSHOT = """
    select thebus.seconds_since(min(xact_start), clock_timestamp()) from pg_stat_activity
    where datname = current_database() and (backend_xmin is not null or backend_xid is not null)
        and backend_type <> 'autovacuum worker'
"""

PUSH_SETTINGS = {"endpoint_url", "push_timeout_seconds", "max_concurrency"}

Named = TypeVar("Named", TopicRow, SubscriptionRow)
Counters = dict[int, dict[str, Any]]


class Stats:
    def __init__(self, db: Database, disk: Disk) -> None:
        self._db = db
        self._disk = disk

    async def topic(self, caller: Caller, name: str) -> Topic:
        caller.require_on_topic(name, f"pub:{name}", READ)
        async with self._db.transaction() as session:
            row = await find_topic(session, name)
        [topic] = await self._describe_topics([row])
        return topic

    async def topics(self, caller: Caller) -> list[Topic]:
        topics, subscriptions = await self._catalog()
        consumed = {s.topic_id for s in public(subscriptions) if caller.has(f"sub:{s.name}")}
        return await self._describe_topics(
            [
                t
                for t in public(topics.values())
                if t.id in consumed or caller.has(f"pub:{t.name}", READ)
            ]
        )

    async def subscription(self, caller: Caller, name: str) -> Subscription:
        caller.require_on_subscription(name, f"sub:{name}", READ, mending=True)
        async with self._db.transaction() as session:
            row, topic = await find_subscription(session, name)
        for subscription in await self._describe_subscriptions([row], {topic.id: topic}):
            return subscription
        raise NotFoundError(f"the subscription {name!r} has just been deleted")

    async def subscriptions(self, caller: Caller) -> list[Subscription]:
        topics, subscriptions = await self._catalog()
        seen = [s for s in public(subscriptions) if caller.has(f"sub:{s.name}", READ)]
        return await self._describe_subscriptions(seen, topics)

    async def metrics(self, caller: Caller) -> Metrics:
        caller.require(METRICS, READ)
        topics, rows = await self._catalog()
        queues = await self._counters("queue_counters", rows)
        everything = [
            SubscriptionMetrics(
                subscription=s.name, topic=topics[s.topic_id].name, mode=s.mode, **queues[s.id]
            )
            for s in rows
            if s.id in queues
        ]
        pins = defaultdict(list)
        subscriptions = [s for s in everything if not s.subscription.startswith(RESERVED)]
        shown = public(topics.values())
        for s in everything:
            if s.ready or s.inflight or s.dead:
                pins[s.topic].append(s.subscription)
        sizes = await self._counters("topic_counters", shown)
        return Metrics(
            totals=Totals(
                topics=len(shown),
                subscriptions=len(subscriptions),
                messages=sum(size["messages"] for size in sizes.values()),
                ready=sum(s.ready for s in subscriptions),
                inflight=sum(s.inflight for s in subscriptions),
                dead=sum(s.dead for s in subscriptions),
            ),
            subscriptions=subscriptions,
            internal=[s for s in everything if s.subscription.startswith(RESERVED)],
            topics=[
                TopicMetrics(topic=t.name, pinned_by=pins[t.name], **sizes[t.id]) for t in shown
            ],
            database=DatabaseMetrics(
                oldest_snapshot_seconds=await self._db.value(OLDEST_SNAPSHOT),
                disk_free_bytes=self._disk.free_bytes,
            ),
        )

    async def _catalog(self) -> tuple[dict[int, TopicRow], list[SubscriptionRow]]:
        """All topics and subscriptions, oldest first."""
        query = (
            select(TopicRow, SubscriptionRow).outerjoin(SubscriptionRow).order_by(col(TopicRow.id))
        )
        async with self._db.transaction() as session:
            rows = (await session.exec(query)).all()
        subscriptions = [s for _, s in rows if s]
        return {t.id: t for t, _ in rows}, sorted(subscriptions, key=lambda s: s.id)

    async def _counters(self, function: str, of: Sequence[TopicRow | SubscriptionRow]) -> Counters:
        rows = await self._db.fetch(f"select * from thebus.{function}($1)", [row.id for row in of])
        return {row["id"]: dict(row.items()) for row in rows}

    async def _describe_topics(self, rows: list[TopicRow]) -> list[Topic]:
        sizes = await self._counters("topic_counters", rows)
        return [
            Topic(
                **row.model_dump(),
                retention=f"{row.retention_days} day{'s' * (row.retention_days != 1)}",
                messages=sizes[row.id]["messages"],
            )
            for row in rows
        ]

    async def _describe_subscriptions(
        self, rows: list[SubscriptionRow], topics: dict[int, TopicRow]
    ) -> list[Subscription]:
        queues = await self._counters("queue_counters", rows)
        return [
            Subscription(
                **row.model_dump(exclude={"queue", "push_secret", *PUSH_SETTINGS}),
                **push_settings(row),
                topic=topics[row.topic_id].name,
                queue=Queue(**queues[row.id]),
                oldest_ready_seconds=queues[row.id]["oldest_ready_seconds"],
            )
            for row in rows
            if row.id in queues
        ]


def public(rows: Iterable[Named]) -> list[Named]:
    return [row for row in rows if not row.name.startswith(RESERVED)]


def push_settings(row: SubscriptionRow) -> dict[str, Any]:
    if row.mode != "push":
        return {}
    url = without_credentials(row.endpoint_url or "")
    return row.model_dump(include=PUSH_SETTINGS) | {"endpoint_url": url}
