"""Holds a server of its own to the contract. Usage: contract.py CONTRACT.yaml"""

import asyncio
import os
import sys
from contextlib import AsyncExitStack
from pathlib import Path

from covers import gaps, load, operations

from tests.support.clients import RestBus
from tests.support.servers import reachable_folder, serve_process

HERE = Path(__file__).resolve().parent

# In an environment of its own, because it needs another jsonschema-rs than ours.
SCHEMATHESIS = [
    *(HERE.parent / "uv", "tool", "run", "--exclude-newer=2027-01-02T00:00:00Z"),
    *("--from=schemathesis>=4.32", "schemathesis", "run"),
]
OPTIONS = [
    # Exempt from status_code_conformance: most operations list none of their errors.
    # Exempt from positive_data_acceptance: the rules for names, scopes and bounds are in prose.
    # Exempt from negative_data_rejection: we clamp numbers, and take any JSON as a payload.
    "--checks=not_a_server_error,response_schema_conformance,content_type_conformance",
    # Exempt from the stateful phase: the contract declares no links. See fill() instead.
    "--phases=examples,coverage,fuzzing",
    *("--seed=1", "--max-examples=60", "--generation-database=none"),
    *("--max-redirects=0", "--request-timeout=30", "--no-color"),
]


async def fill(bus, endpoint):
    """Something for every operation to find, with each optional field of an answer in use."""
    await bus.create_topic("shaped", schema={"type": "object"})
    await bus.create_topic("unread")
    await bus.subscribe("filtered", "shaped", filter={"headers.region": "spb"})
    await bus.subscribe("hook", "shaped", mode="push", endpoint_url=endpoint)
    for name in ("billing", "failed", "requeued"):
        await bus.subscribe(name, max_attempts=1)
    messages = [
        {
            "payload": {"orderId": n},
            "headers": {"region": "spb"},
            "idempotency_key": f"order-{n}",
            "ordering_key": f"client-{n}",
        }
        for n in range(500)
    ]
    await bus.publish_batch("orders", messages)
    for name in ("failed", "requeued"):
        await bus.nack(name, *[m.token for m in await bus.pull(name, max=50)], reason="no stock")


async def check(contract_file):
    contract = load(contract_file.read_text())
    async with AsyncExitStack() as stack:
        folder = stack.enter_context(reachable_folder())
        node = await stack.enter_async_context(serve_process(data=folder / "bus"))
        bus = RestBus(node, node.token)
        stack.push_async_callback(bus.close)

        served = await bus.http.get(f"{node.http}/thebus/openapi.yaml")
        faults = [f"not in our OpenAPI: {gap}" for gap in gaps(contract, load(served.text))]

        endpoint = f"{node.http}/no-receiver"
        await fill(bus, endpoint)
        successes = folder / "successes"
        successes.touch()
        fuzzer = await asyncio.create_subprocess_exec(
            *(*SCHEMATHESIS, contract_file, *OPTIONS),
            f"--url={node.http}/thebus/api/v1",
            f"--header=Authorization: Bearer {node.token}",
            cwd=folder,
            env=os.environ
            | {
                "SCHEMATHESIS_HOOKS": str(HERE / "steering.py"),
                "PUSH_ENDPOINT": endpoint,
                "SUCCESSES": str(successes),
                "no_proxy": f"127.0.0.1,{os.environ.get('no_proxy', '')}",
            },
        )
        if await fuzzer.wait():
            faults.append("schemathesis failed")
        unreached = operations(contract).keys() - successes.read_text().splitlines()
        faults += [f"never answered 2xx with a body: {name}" for name in sorted(unreached)]
    return faults


if __name__ == "__main__":
    if found := asyncio.run(check(Path(sys.argv[1]).resolve())):
        sys.exit("\n".join(found))
    print("The server keeps the contract.")
