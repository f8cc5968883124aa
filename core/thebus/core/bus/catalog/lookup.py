"""Finds topics and subscriptions within a transaction."""

from typing import Any

from sqlmodel import func, select
from sqlmodel.ext.asyncio.session import AsyncSession

from thebus.core.base.errors import NotFoundError
from thebus.core.bus.catalog.tables import SubscriptionRow, TopicRow

# A row that the session read before its lock may have changed since.
AFRESH: dict[str, Any] = {"populate_existing": True}


async def find_topic(session: AsyncSession, name: str, *, lock: bool = False) -> TopicRow:
    query = select(TopicRow).where(TopicRow.name == name).execution_options(**AFRESH)
    topic = (await session.exec(query.with_for_update(key_share=True) if lock else query)).first()
    if topic is None:
        raise NotFoundError(f"there is no topic {name!r}")
    return topic


async def find_subscription(session: AsyncSession, name: str) -> tuple[SubscriptionRow, TopicRow]:
    query = select(SubscriptionRow, TopicRow).join(TopicRow).where(SubscriptionRow.name == name)
    found = (await session.exec(query.execution_options(**AFRESH))).first()
    if found is None:
        raise NotFoundError(f"there is no subscription {name!r}")
    return found


async def topic_to_change(session: AsyncSession, name: str) -> TopicRow:
    """Lock a topic, and outdate every process's cached copy of it."""
    topic = await find_topic(session, name, lock=True)
    topic.version += 1
    return topic


async def subscription_to_change(session: AsyncSession, name: str) -> SubscriptionRow:
    """Lock a subscription and its topic, and outdate every process's cached copy of them."""
    await session.exec(select(func.thebus.lock_with_topic(name).is_(None)))
    subscription, topic = await find_subscription(session, name)
    topic.version += 1
    subscription.revision += 1
    return subscription
