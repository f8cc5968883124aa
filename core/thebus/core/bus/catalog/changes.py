"""Creates and changes topics and subscriptions."""

import base64
import secrets
from typing import Any

from pydantic import ValidationError
from sqlalchemy.exc import IntegrityError
from sqlmodel.ext.asyncio.session import AsyncSession

from thebus.core.access import audit
from thebus.core.access.scopes import ADMIN, Caller
from thebus.core.base.database import Database
from thebus.core.base.errors import ConflictError, InvalidError
from thebus.core.base.models import Input, invalid
from thebus.core.base.wakeups import Wakeups
from thebus.core.bus.catalog.lookup import subscription_to_change, topic_to_change
from thebus.core.bus.catalog.models import (
    NewSubscription,
    NewTopic,
    PushSecret,
    SubscriptionChange,
    SubscriptionSettings,
    TopicChange,
    without_credentials,
)
from thebus.core.bus.catalog.tables import SubscriptionRow, TopicRow


class Catalog:
    def __init__(self, db: Database, wakeups: Wakeups) -> None:
        self._db = db
        self._wakeups = wakeups

    async def create_topic(self, caller: Caller, new: NewTopic) -> None:
        caller.require(ADMIN)
        async with self._db.transaction() as session:
            await add(session, "topic", TopicRow(**new.model_dump(by_alias=False)))
            audit.record(session, caller, "topic.create", new.name, asked(new))

    async def change_topic(self, caller: Caller, name: str, change: TopicChange) -> None:
        caller.require_on_topic(name, ADMIN)
        async with self._db.locking_transaction() as session:
            topic = await topic_to_change(session, name)
            topic.sqlmodel_update(change.model_dump(by_alias=False, exclude_unset=True))
            audit.record(session, caller, "topic.change", name, asked(change))

    async def create_subscription(self, caller: Caller, new: NewSubscription) -> str | None:
        """Answers with the secret of a push subscription."""
        caller.require(ADMIN)
        async with self._db.locking_transaction() as session:
            topic = await topic_to_change(session, new.topic)
            subscription = SubscriptionRow(
                **new.model_dump(by_alias=False, exclude={"topic"}),
                topic_id=topic.id,
                push_secret=new_secret() if new.mode == "push" else None,
            )
            await add(session, "subscription", subscription)
            audit.record(session, caller, "subscription.create", new.name, asked(new))
        return subscription.push_secret

    async def change_subscription(
        self, caller: Caller, name: str, change: SubscriptionChange
    ) -> None:
        caller.require_on_subscription(name, ADMIN)
        changed = change.model_dump(by_alias=False, exclude_unset=True)
        async with self._db.locking_transaction() as session:
            subscription = await subscription_to_change(session, name)
            if change.mode not in (None, subscription.mode):
                raise InvalidError("mode cannot change; create another subscription")
            try:
                settings = SubscriptionSettings.model_validate(subscription.model_dump() | changed)
            except ValidationError as error:
                raise invalid(error) from None
            subscription.sqlmodel_update(settings.model_dump(by_alias=False))
            audit.record(session, caller, "subscription.change", name, asked(change))

    async def set_paused(self, caller: Caller, name: str, paused: bool) -> None:
        """A paused subscription still collects messages, but gives none out."""
        caller.require_on_subscription(name, ADMIN)
        async with self._db.locking_transaction() as session:
            subscription = await subscription_to_change(session, name)
            subscription.paused = paused
            audit.record(session, caller, f"subscription.{'pause' if paused else 'resume'}", name)
        self._wakeups.ring(name)

    async def change_push_secret(self, caller: Caller, name: str) -> PushSecret:
        caller.require_on_subscription(name, ADMIN)
        async with self._db.locking_transaction() as session:
            subscription = await subscription_to_change(session, name)
            if subscription.mode != "push":
                raise InvalidError(f"{name} is a pull subscription, so it has no secret")
            subscription.push_secret = secret = new_secret()
            audit.record(session, caller, "subscription.change-secret", name)
        return PushSecret(subscription=name, push_secret=secret)


async def add(session: AsyncSession, kind: str, row: TopicRow | SubscriptionRow) -> None:
    name = row.name
    session.add(row)
    try:
        await session.flush()
    except IntegrityError:
        raise ConflictError(f"there is already a {kind} {name!r}") from None


def asked(change: Input) -> dict[str, Any]:
    """The fields that the caller gave, as the audit log may show them."""
    fields = change.model_dump(exclude_unset=True)
    if url := fields.get("endpointUrl"):
        fields["endpointUrl"] = without_credentials(url)
    return fields


def new_secret() -> str:
    return "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()
