"""A subscription's state, its dead letters and replay."""

from typing import Annotated

from fastapi import Query, Response

from thebus.core.base.models import Id, Model
from thebus.core.bus.deliveries.dead_letters import Requeue, Requeued
from thebus.core.bus.deliveries.replay import Replay, Replayed
from thebus.core.bus.messages.content import content
from thebus.core.bus.stats.models import Subscription
from thebus.core.bus.upkeep.holders import HeldLease
from thebus.rest import routing, wire
from thebus.rest.routing import TheCaller, TheCore

router = routing.router("Subscriptions")


class Subscriptions(Model):
    subscriptions: list[Subscription]


class Leases(Model):
    leases: list[HeldLease]


@router.get("/subscriptions")
async def list_subscriptions(core: TheCore, caller: TheCaller) -> Subscriptions:
    """The subscriptions that the token has a scope for, with their counters."""
    return Subscriptions(subscriptions=await core.stats.subscriptions(caller))


@router.get("/subscriptions/{name}/stats")
async def stats(core: TheCore, caller: TheCaller, name: str) -> Subscription:
    """Settings and counters. Needs `sub:NAME` or `read`."""
    return await core.stats.subscription(caller, name)


@router.get("/subscriptions/{name}/leases")
async def list_leases(
    core: TheCore,
    caller: TheCaller,
    name: str,
    limit: Annotated[int, Query(description="Clamped to 500.")] = 50,
) -> Leases:
    """Who holds which messages since when, oldest first. Needs `sub:NAME` or `read`."""
    return Leases(leases=await core.holders.leases(caller, name, limit))


@router.get("/subscriptions/{name}/dead", responses={200: wire.described(wire.DeadPage, "A page.")})
async def list_dead_letters(
    core: TheCore,
    caller: TheCaller,
    name: str,
    from_id: Annotated[Id, Query(alias="fromId", description="A `deliveryId`; inclusive.")] = 0,
    limit: Annotated[int, Query(description="Clamped to 200.")] = 50,
) -> Response:
    """Deliveries that used up their attempts, and why. Needs `sub:NAME` or `read`."""
    parts = (
        [
            wire.DeadDelivery(d.id, m.id, d.attempts, d.last_error, d.failed_at, **content(m))
            for d, m in part
        ]
        async for part in await core.dead_letters.page(caller, name, from_id, limit)
    )
    return await wire.respond_in_parts(wire.DeadPage(name, []), parts)


@router.post("/subscriptions/{name}/dead/requeue")
async def requeue(
    core: TheCore, caller: TheCaller, name: str, body: Requeue | None = None
) -> Requeued:
    """Queue dead letters again, with no attempts used. Needs `sub:NAME`."""
    return await core.dead_letters.requeue(caller, name, body or Requeue())


@router.post("/subscriptions/{name}/replay")
async def replay(core: TheCore, caller: TheCaller, name: str, body: Replay) -> Replayed:
    """Deliver stored messages again, skipping those that are pending. Needs `sub:NAME`."""
    return await core.replayer.replay(caller, name, body)
