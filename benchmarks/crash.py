"""Kills the server and its PostgreSQL in mid-stream, and checks that nothing is lost or doubled."""

import argparse
import asyncio
import json
import sys
import time
from collections import Counter

import grpc
import uvloop

from benchmarks.loads import PUBLISHERS
from benchmarks.messages import chunks, parse, payload
from benchmarks.stand import fresh_stand
from benchmarks.thebus_side import over_grpc
from thebus.v1 import bus_pb2 as pb

TOPIC, SUBSCRIPTION = "orders", "billing"
BATCH = 500
LEASE_SECONDS = 5  # what was out at the crash comes back only when its lease ends
RETRY_SECONDS = 0.05
STALL_SECONDS = 120


class Ledger:
    """What the clients saw. Message `n` has the idempotency key `n`."""

    def __init__(self):
        self.accepted = set()  # (n, id)
        self.delivered = set()
        self.counts = Counter()
        self.last_batch = None

    def faults(self):
        ids = Counter(n for n, _ in self.accepted | self.delivered)
        return {
            "accepted but never delivered": len(self.accepted - self.delivered),
            "keys that made two messages": sum(count > 1 for count in ids.values()),
        }


async def pause_after(error):
    if error.code() != grpc.StatusCode.UNAVAILABLE:
        raise error
    await asyncio.sleep(RETRY_SECONDS)


async def publish(client, ledger, numbers):
    request = pb.PublishRequest(topic=TOPIC)
    for n in numbers:
        request.messages.add(payload=payload(n).encode(), idempotency_key=str(n))
    while True:
        try:
            response = await client.stub.Publish(request, metadata=client.metadata)
            break
        except grpc.aio.AioRpcError as error:
            ledger.counts["publish retries"] += 1
            await pause_after(error)
    ledger.accepted.update(zip(numbers, (r.id for r in response.results), strict=True))
    ledger.counts["answered as duplicates"] += sum(r.duplicate for r in response.results)
    ledger.last_batch = numbers


async def publish_all(client, ledger, batches):
    for numbers in batches:
        await publish(client, ledger, numbers)


async def consume(client, ledger):
    while True:
        stream = client.stream(SUBSCRIPTION, BATCH)
        try:
            async for response in stream:
                ledger.delivered.update((parse(m.payload).n, m.id) for m in response.messages)
                ledger.counts["deliveries"] += len(response.messages)
                await client.ack(SUBSCRIPTION, response)
        except grpc.aio.AioRpcError as error:
            ledger.counts["stream retries"] += 1
            await pause_after(error)
        finally:
            stream.cancel()


async def crash(server, client, ledger, after):
    while len(ledger.accepted) < after:
        await asyncio.sleep(0.005)
    start, last_batch = time.perf_counter(), ledger.last_batch
    print(f"SIGKILL at {len(ledger.accepted):,} accepted, {len(ledger.delivered):,} delivered")
    print(f"processes killed: {await server.kill()}")
    await server.start()
    print(f"serving again after {time.perf_counter() - start:.1f} s")
    # As if its answer had been lost: the keys must have outlived the crash.
    await publish(client, ledger, last_batch)
    print(f"answering a publish after {time.perf_counter() - start:.1f} s")


async def until_drained(client):
    """Not just until all have come, since a key's second message could be the last in line."""
    while True:
        queue = json.loads(await client.get(f"/subscriptions/{SUBSCRIPTION}/stats"))["queue"]
        if not queue["ready"] and not queue["inflight"]:
            return
        await asyncio.sleep(0.2)


async def watch(ledger):
    seen = None
    while seen != (seen := (len(ledger.accepted), len(ledger.delivered))):
        await asyncio.sleep(STALL_SECONDS)
    raise TimeoutError(f"stalled at {seen[0]:,} accepted and {seen[1]:,} delivered")


async def main(count):
    ledger, batches = Ledger(), chunks(range(count), BATCH)
    async with fresh_stand() as stand, over_grpc(stand) as client, asyncio.TaskGroup() as tasks:
        await client.create(TOPIC, [SUBSCRIPTION], leaseSeconds=LEASE_SECONDS)
        endless = [tasks.create_task(consume(client, ledger)), tasks.create_task(watch(ledger))]
        async with asyncio.TaskGroup() as work:
            work.create_task(crash(stand.server, client, ledger, after=count / 2))
            for first in range(PUBLISHERS):
                work.create_task(publish_all(client, ledger, batches[first::PUBLISHERS]))
        await until_drained(client)
        for task in endless:
            task.cancel()
        await asyncio.wait(endless)

    faults = ledger.faults()
    totals = {
        "accepted": len(ledger.accepted),
        "delivered": len(ledger.delivered),
        "repeated deliveries": ledger.counts.pop("deliveries", 0) - len(ledger.delivered),
    }
    for name, value in (totals | ledger.counts | faults).items():
        print(f"{name}: {value:,}")
    return any(faults.values())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.crash", description=__doc__)
    parser.add_argument("--messages", type=int, default=1_000_000, help="default: a million")
    options = parser.parse_args()
    if options.messages < 1:
        parser.error("--messages must be at least 1")
    sys.exit(uvloop.run(main(options.messages)))
