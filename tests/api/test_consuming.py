"""Pull, ack, nack and extend."""

import asyncio

from tests.api.helpers import ids, publish_many, queue, refused, send, tokens
from tests.support.clients import Counted
from tests.support.waiting import eventually, until_waiting


async def test_pull_answers_204_when_empty_and_clamps_its_numbers(rest):
    await rest.subscribe()
    empty = await send(rest, "GET /subscriptions/billing/pull?wait=-5")
    assert (empty.status_code, empty.content) == (204, b"")
    sent = await publish_many(rest, 150)
    assert ids(await rest.pull()) == sent[:10]
    assert ids(await rest.pull(max=10**30, wait=10**30)) == sent[10:110]
    assert ids(await rest.pull(max=0)) == sent[110:111]
    assert ids(await rest.pull(max=-1)) == sent[111:112]


async def test_a_long_poll_ends_with_a_publish(bus, node):
    await bus.subscribe()
    poll = asyncio.create_task(bus.pull(wait=60))
    await until_waiting(node, "billing")
    sent = await bus.publish("orders", {})
    assert ids(await poll) == [sent.id]


async def test_expired_repeated_foreign_and_malformed_tokens_are_stale(bus, clock):
    await bus.subscribe()
    await bus.subscribe("stock")
    await publish_many(bus, 2)
    first, second = tokens(await bus.pull())
    [foreign] = tokens(await bus.pull("stock", max=1))
    malformed = ["", "x", "\0", "ключ", "9" * 5000, "3fffffffffffffff-999999999999999-999"]
    for settle in (bus.ack, bus.nack, bus.extend):
        assert await settle("billing", foreign, *malformed) == Counted(0, 7, 7)
        assert await settle("billing") == Counted(0, 0, 0)
    assert await bus.ack("billing", first, first) == Counted(updated=1, requested=2, stale=1)
    assert await bus.nack("billing", first) == Counted(0, 1, 1)
    assert await bus.queue("stock") == queue(ready=1, inflight=1)

    await clock.advance(seconds=31)
    for settle in (bus.extend, bus.ack):
        assert await settle("billing", second) == Counted(0, 1, 1)
    assert await bus.queue() == queue(ready=1, done=1)


async def test_a_nack_returns_at_once_or_after_its_delay_and_holds_its_key(bus, clock):
    await bus.subscribe()
    head, follower = await publish_many(bus, 2, ordering_key="k")
    assert await bus.nack("billing", *tokens(await bus.pull())) == Counted(1, 1, 0)
    [again] = await bus.pull()
    assert (again.id, again.attempt) == (head, 2)

    for delay in (-1, 2**31 - 1):
        await refused(bus.nack("billing", again.token, delay_seconds=delay), 400, "delaySeconds")
    await bus.nack("billing", again.token, delay_seconds=600)
    await clock.advance(seconds=480)
    assert (await bus.pull(), await bus.queue()) == ([], queue(ready=2))
    await clock.advance(seconds=121)
    [third] = await bus.pull()
    await bus.ack("billing", third.token)
    assert (third.id, ids(await bus.pull())) == (head, [follower])


async def test_a_retry_policy_quadruples_each_wait_up_to_its_longest(bus, clock):
    policy = {"minSeconds": 1000, "maxSeconds": 8000}
    assert (await bus.subscribe(retry=policy))["retry"] == policy
    await bus.publish("orders", {})
    [message] = await bus.pull()
    for wait in (1000, 4000, 8000):
        await bus.nack("billing", message.token)
        await clock.advance(seconds=0.75 * wait)
        assert await bus.pull() == []
        await clock.advance(seconds=0.5 * wait)
        [message] = await bus.pull()
    await bus.nack("billing", message.token, delay_seconds=0)
    assert [message.attempt for message in await bus.pull()] == [5]


async def test_an_extended_token_stays_valid_while_an_expiry_uses_an_attempt(bus, clock):
    await bus.subscribe(max_attempts=1)
    await publish_many(bus, 2)
    kept, lost = await bus.pull()
    for seconds in (0, -1, 2**31 - 1):
        await refused(bus.extend("billing", kept.token, lease_seconds=seconds), 400, "leaseSeconds")
    assert await bus.extend("billing", kept.token, lease_seconds=600) == Counted(1, 1, 0)
    await clock.advance(seconds=300)
    [dead] = await eventually(bus.dead)
    assert (dead["messageId"], dead["attempts"]) == (lost.id, 1) and "expired" in dead["lastError"]
    assert await bus.ack("billing", kept.token) == Counted(1, 1, 0)
    assert await bus.queue() == queue(done=1, dead=1)


async def test_nacks_expiries_pauses_and_chains_do_not_reset_the_oldest_age(rest, clock):
    async def hours():
        return (await rest.stats())["oldestReadySeconds"] // 3600

    await rest.subscribe()
    await publish_many(rest, 2, ordering_key="k")
    await clock.advance(hours=1)
    [head] = await rest.pull()
    assert (await hours(), await rest.queue()) == (1, queue(ready=1, inflight=1))
    await rest.ack("billing", head.token)
    assert await hours() == 1
    await rest.nack("billing", *tokens(await rest.pull()))
    assert await hours() == 1
    await rest.pull()
    assert await hours() == 0
    await clock.advance(hours=1)
    assert (await hours(), await rest.queue()) == (2, queue(ready=1, done=1))
    await rest.post("/admin/subscriptions/billing/pause")
    await rest.post("/admin/subscriptions/billing/resume")
    assert await hours() == 2
