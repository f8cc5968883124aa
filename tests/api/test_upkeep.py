"""Pausing, purging, deleting, leases and retention."""

from tests.api.helpers import bury, drain, ids, publish_many, queue, refused, tokens
from tests.support.waiting import eventually

BILLING = "/admin/subscriptions/billing"


async def test_a_paused_subscription_collects_and_settles_but_gives_nothing_out(bus):
    await bus.subscribe()
    await bus.publish("orders", 1)
    [held] = await bus.pull()
    assert (await bus.post(f"{BILLING}/pause"))["paused"]
    sent = await bus.publish("orders", 2)
    assert (await bus.pull(), (await bus.ack("billing", held.token)).updated) == ([], 1)
    assert not (await bus.post(f"{BILLING}/resume"))["paused"]
    assert ids(await bus.pull()) == [sent.id]


async def test_a_purge_drops_the_pending_and_keeps_dead_letters_and_history(rest):
    await rest.subscribe(max_attempts=1)
    await rest.publish("orders", "dead")
    await bury(rest)
    await publish_many(rest, 3, ordering_key="k")
    [held] = await rest.pull()
    assert await rest.post(f"{BILLING}/purge") == {"purged": 3}
    assert (await rest.nack("billing", held.token)).stale == 1
    assert (await rest.queue(), len(await rest.history())) == (queue(done=3, dead=1), 4)
    sent = await rest.publish("orders", {}, ordering_key="k")
    assert ids(await rest.pull()) == [sent.id]


async def test_deleting_what_is_pending_or_dead_needs_force(rest):
    for path in (BILLING, "/admin/topics/orders"):
        await rest.subscribe(max_attempts=1)
        assert await rest.queue() == queue()
        await rest.publish("orders", {})
        await refused(rest.delete(path), 409, "1 pending")
        await bury(rest)
        await refused(rest.delete(path, force=False), 409, "1 dead")
        await rest.delete(path, force=True)
        await refused(rest.pull(), 404, "billing")
    await refused(rest.publish("orders", {}), 404, "orders")

    await rest.subscribe()
    assert await rest.history() == []
    await rest.publish("orders", {})
    await drain(rest)
    await rest.delete(BILLING)
    assert await rest.get("/subscriptions") == {"subscriptions": []}


async def test_a_lease_shows_its_holder_and_is_released_without_using_an_attempt(rest):
    await rest.subscribe(max_attempts=1)
    sent = await publish_many(rest, 3)
    done, *held = await rest.pull()
    await rest.ack("billing", done.token)
    [lease] = (await rest.get("/subscriptions/billing/leases"))["leases"]
    assert (lease["holder"], lease["messageIds"]) == ("tests", sent[1:])
    assert lease["leasedAt"] < lease["expiresAt"]

    release = f"{BILLING}/leases/{lease['id']}/release"
    assert await rest.post(release) == {"released": 2}
    await refused(rest.post(release), 404, "lease")
    assert (await rest.get("/admin/audit"))["entries"][-1]["action"] == "lease.release"
    assert (await rest.ack("billing", *tokens(held))).stale == 2
    assert [(m.id, m.attempt) for m in await rest.pull()] == [(sent[1], 1), (sent[2], 1)]


async def test_pruning_and_retention_spare_what_is_undelivered_or_dead(rest, clock):
    async def stored():
        return [message["id"] for message in await rest.history()]

    await rest.subscribe(max_attempts=1)
    await publish_many(rest, 2)
    dead, old = await rest.pull()
    await rest.nack("billing", dead.token)
    await rest.ack("billing", old.token)
    waiting = await rest.publish("orders", {}, delay_seconds=100 * 24 * 3600)
    cut = await clock.now()
    newer = await rest.publish("orders", {})
    await drain(rest)

    assert await rest.post("/admin/topics/orders/prune", before=cut.isoformat()) == {"removed": 1}
    assert await stored() == [dead.id, waiting.id, newer.id]

    async def newer_is_gone():
        return newer.id not in await stored()

    await clock.advance(days=31)
    await eventually(newer_is_gone)
    assert await stored() == [dead.id, waiting.id]
    assert (await rest.topics())[0]["messages"] == 2
