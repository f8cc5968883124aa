"""Creating, changing and removing topics and subscriptions."""

from typing import Annotated

from fastapi import Query

from thebus.core.apply.document import Applied, Declared
from thebus.core.base.errors import ConflictError
from thebus.core.base.models import Id, Input
from thebus.core.bus.catalog.models import (
    FilterField,
    NewSubscription,
    NewTopic,
    PayloadSchema,
    SubscriptionChange,
    TopicChange,
)
from thebus.core.bus.deliveries.dead_letters import Discard, Discarded
from thebus.core.bus.stats.models import Subscription, Topic
from thebus.core.bus.upkeep.holders import Released
from thebus.core.bus.upkeep.removal import Prune, Pruned, Purged
from thebus.rest import routing
from thebus.rest.errors import documented
from thebus.rest.routing import TheCaller, TheCore

router = routing.router("Administration")

CONFLICT = documented(ConflictError)
Force = Annotated[bool, Query(description="Drop pending and dead deliveries too.")]


class SetSchema(Input):
    payload_schema: PayloadSchema


class SetFilter(Input):
    filter: FilterField


class CreatedSubscription(Subscription):
    push_secret: str | None = None
    """For push; shown only here."""


@router.post("/admin/apply")
async def apply(
    core: TheCore,
    caller: TheCaller,
    body: Declared,
    dry_run: Annotated[
        bool, Query(alias="dryRun", description="Only show the difference.")
    ] = False,
) -> Applied:
    """Make topics, subscriptions, kinds and templates match the document: all of it, or none."""
    return await core.applier.apply(caller, body, dry_run)


@router.post("/admin/topics", status_code=201, responses=CONFLICT)
async def create_topic(core: TheCore, caller: TheCaller, body: NewTopic) -> Topic:
    await core.catalog.create_topic(caller, body)
    return await core.stats.topic(caller, body.name)


@router.patch("/admin/topics/{name}")
async def change_topic(core: TheCore, caller: TheCaller, name: str, body: TopicChange) -> Topic:
    await core.catalog.change_topic(caller, name, body)
    return await core.stats.topic(caller, name)


@router.post("/admin/topics/{name}/schema")
async def set_schema(core: TheCore, caller: TheCaller, name: str, body: SetSchema) -> Topic:
    """Set, replace or remove the schema. Stored messages are not checked again."""
    return await change_topic(core, caller, name, TopicChange(**dict(body)))


@router.post("/admin/topics/{name}/prune")
async def prune_history(core: TheCore, caller: TheCaller, name: str, body: Prune) -> Pruned:
    """Drop history before a time, without waiting for retention."""
    return await core.removal.prune(caller, name, body)


@router.delete("/admin/topics/{name}", status_code=204, responses=CONFLICT)
async def delete_topic(core: TheCore, caller: TheCaller, name: str, force: Force = False) -> None:
    """Delete a topic with its history and its subscriptions."""
    await core.removal.delete_topic(caller, name, force)


@router.post("/admin/subscriptions", status_code=201, responses=CONFLICT)
async def create_subscription(
    core: TheCore, caller: TheCaller, body: NewSubscription
) -> CreatedSubscription:
    """It gets what is published from now on. Replay brings what came before."""
    secret = await core.catalog.create_subscription(caller, body)
    subscription = await core.stats.subscription(caller, body.name)
    return CreatedSubscription(**dict(subscription), push_secret=secret)


@router.patch("/admin/subscriptions/{name}")
async def change_subscription(
    core: TheCore, caller: TheCaller, name: str, body: SubscriptionChange
) -> Subscription:
    await core.catalog.change_subscription(caller, name, body)
    return await core.stats.subscription(caller, name)


@router.post("/admin/subscriptions/{name}/filter")
async def set_filter(core: TheCore, caller: TheCaller, name: str, body: SetFilter) -> Subscription:
    """Set, replace or remove the filter. It decides when a message is published, and only then."""
    return await change_subscription(core, caller, name, SubscriptionChange(**dict(body)))


@router.post("/admin/subscriptions/{name}/pause")
async def pause(core: TheCore, caller: TheCaller, name: str) -> Subscription:
    """Keep collecting messages, but give none out."""
    await core.catalog.set_paused(caller, name, True)
    return await core.stats.subscription(caller, name)


@router.post("/admin/subscriptions/{name}/resume")
async def resume(core: TheCore, caller: TheCaller, name: str) -> Subscription:
    await core.catalog.set_paused(caller, name, False)
    return await core.stats.subscription(caller, name)


@router.post("/admin/subscriptions/{name}/purge")
async def purge(core: TheCore, caller: TheCaller, name: str) -> Purged:
    """Drop what is waiting or leased. Dead letters and the topic's history stay."""
    return await core.removal.purge(caller, name)


@router.post("/admin/subscriptions/{name}/dead/discard")
async def discard(core: TheCore, caller: TheCaller, name: str, body: Discard) -> Discarded:
    """Drop dead letters."""
    return await core.dead_letters.discard(caller, name, body)


@router.post("/admin/subscriptions/{name}/leases/{lease}/release")
async def release_lease(core: TheCore, caller: TheCaller, name: str, lease: Id) -> Released:
    """Take a lease back from its holder."""
    return await core.holders.release(caller, name, lease)


@router.delete("/admin/subscriptions/{name}", status_code=204, responses=CONFLICT)
async def delete_subscription(
    core: TheCore, caller: TheCaller, name: str, force: Force = False
) -> None:
    await core.removal.delete_subscription(caller, name, force)
