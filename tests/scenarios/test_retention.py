"""History goes when it is old, but never from under a delivery."""

import asyncio
import random

import pytest

from tests.support.consuming import drain, fill, ids
from tests.support.waiting import eventually


async def stored(bus, topic="orders"):
    found = []
    while page := await bus.history(topic, from_id=found[-1] + 1 if found else 0, limit=500):
        found += [message["id"] for message in page]
    return found


async def apply_retention(sql):
    """What the background pass does, without waiting for its turn."""
    while await sql.fetchval("select thebus.apply_retention()"):
        pass


async def test_b13_retention_spares_only_what_is_stalled_or_dead(bus, clock, sql):
    await bus.subscribe(max_attempts=1)
    await bus.subscribe("stalled", filter={"headers.slow": "yes"})
    [buried] = await fill(bus, 1, payload="poison")
    [message] = await bus.pull()
    await bus.nack("billing", message.token)
    # More than one batch of retention lies between the messages that must stay.
    await fill(bus, 1100)
    waiting = await fill(bus, 2, headers={"slow": "yes"})
    waiting += await fill(bus, 2, headers={"slow": "yes"}, ordering_key="k")
    await fill(bus, 10)
    await drain(bus)

    await clock.advance(days=31)
    young = await fill(bus, 1)
    await drain(bus)

    async def only_the_needed_are_left():
        return await stored(bus) == [buried, *waiting, *young]

    await eventually(only_the_needed_are_left)
    assert sorted(ids(await drain(bus, "stalled"))) == waiting
    await bus.post("/subscriptions/billing/dead/requeue")
    assert [message.json for message in await drain(bus)] == ["poison"]

    await clock.advance(hours=2)
    await apply_retention(sql)
    assert await stored(bus) == young


@pytest.mark.parametrize(
    "rivals",
    [("replay",), ("retention",), ("purge",), ("replay", "retention", "purge")],
    ids="+".join,
)
async def test_b20_a_raced_replay_doubles_and_orphans_nothing(
    rivals, rpc, twin, connect, clock, sql
):
    other, chance = connect(twin), random.Random(20)

    async def replay(bus, name):
        await bus.post(f"/subscriptions/{name}/replay", from_id=0, limit=10_000)

    async def purge(name):
        await other.post(f"/admin/subscriptions/{name}/purge")

    async def retention(name):
        await apply_retention(sql)

    async def soon(step, name):
        await asyncio.sleep(chance.uniform(0, 0.04))  # varies who gets there first
        await step(name)

    steps = {"replay": lambda name: replay(other, name), "purge": purge, "retention": retention}
    for n in range(4):
        name = f"round{n}"
        await rpc.create_topic(name)
        messages = [{"payload": i, "ordering_key": f"k{i % 400}" * (i % 2)} for i in range(600)]
        sent = [r.id for _ in range(2) for r in await rpc.publish_batch(name, messages)]
        await rpc.subscribe(name, topic=name)
        if "retention" in rivals:
            await clock.advance(days=31)

        await asyncio.gather(
            soon(lambda name: replay(rpc, name), name), *(soon(steps[r], name) for r in rivals)
        )

        ready = (await rpc.queue(name))["ready"]
        delivered = ids(await drain(rpc, name))
        assert len(delivered) == len(set(delivered)) == ready
        if rivals == ("replay",):
            assert sorted(delivered) == sent
        # A delivery with no message would be leased and never seen.
        assert {"ready": 0, "inflight": 0}.items() <= (await rpc.queue(name)).items()
