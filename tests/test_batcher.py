import asyncio

import pytest

from thebus.core.base.batcher import Batcher
from thebus.core.base.errors import UnavailableError


class Store:
    """Commits that last until the test lets them end."""

    def __init__(self, batch=10, capacity=100):
        self.batches, self.started, self.open = [], asyncio.Event(), asyncio.Event()
        self.batcher = Batcher(self.commit, batch=batch, capacity=capacity)

    def submit(self, *items, key="orders"):
        return [self.batcher.submit(key, item, 1) for item in items]

    async def busy(self):
        [call] = self.submit("first")
        await self.started.wait()
        return call

    async def finish(self, calls):
        self.open.set()
        return await asyncio.gather(*calls, return_exceptions=True)

    async def commit(self, key, items):
        self.batches.append(items)
        self.started.set()
        await self.open.wait()
        if "bad" in items:
            raise ValueError("bad")
        if "outage" in items:
            raise UnavailableError("no database")
        return [item.upper() for item in items]


async def test_calls_that_arrive_during_a_commit_share_the_next_up_to_its_size():
    store = Store(batch=3)
    calls = [await store.busy(), *store.submit(*"abcd")]
    assert await store.finish(calls) == ["FIRST", *"ABCD"]
    assert store.batches == [["first"], ["a", "b", "c"], ["d"]]


async def test_a_lone_call_waits_for_no_company_and_no_other_key():
    store = Store()
    calls = [await store.busy(), *store.submit("a", key="payments")]
    await asyncio.sleep(0)  # one turn of the loop, too short for any timer
    assert store.batches == [["first"], ["a"]]
    assert await store.finish(calls) == ["FIRST", "A"]


async def test_a_bad_call_fails_alone():
    store = Store()
    before, bad, after = await store.finish(store.submit("a", "bad", "b"))
    assert (before, type(bad), after) == ("A", ValueError, "B")


async def test_a_call_cancelled_while_it_waits_is_left_out():
    store = Store()
    first = await store.busy()
    gone, kept = store.submit("a", "b")
    gone.cancel()
    assert await store.finish([first, kept]) == ["FIRST", "B"]
    assert store.batches == [["first"], ["b"]]


async def test_a_call_cancelled_during_its_commit_fails_no_other():
    store = Store()
    gone, kept = store.submit("a", "b")
    await store.started.wait()
    gone.cancel()
    assert await store.finish([kept, *store.submit("c")]) == ["B", "C"]


async def test_an_outage_fails_all_that_wait_without_trying_each():
    store = Store(batch=1)
    answers = await store.finish(store.submit("outage", "a", "b"))
    assert [type(answer) for answer in answers] == [UnavailableError] * 3
    assert store.batches == [["outage"]]
    assert await store.finish(store.submit("c")) == ["C"]


async def test_the_bound_refuses_at_once_and_one_key_gets_only_half_of_it():
    store = Store(capacity=4)
    calls = store.submit("a", "b")
    with pytest.raises(UnavailableError, match="overloaded"):
        store.submit("x")
    calls += store.submit("c", "d", key="payments")
    with pytest.raises(UnavailableError, match="overloaded"):
        store.submit("x", key="refunds")

    assert await store.finish(calls) == [*"ABCD"]
    assert await store.finish(store.submit("e", "f")) == ["E", "F"]
