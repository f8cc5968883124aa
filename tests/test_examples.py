"""The code in the docs runs."""

import asyncio
import os
import re
import sys
from pathlib import Path

from tests.support.waiting import eventually

ROOT = Path(__file__).parents[1]


async def test_the_readme_takes_a_message_from_publish_to_ack(node, rest):
    [script] = re.findall(r"```sh\n(curl .*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    variables = {"BUS": f"{node.http}/thebus/api/v1", "AUTH": f"Authorization: Bearer {node.token}"}
    shell = await asyncio.create_subprocess_exec("sh", "-ec", script, env=os.environ | variables)
    assert await shell.wait() == 0
    assert await rest.queue() == {"ready": 0, "inflight": 0, "done": 1, "dead": 0}


async def test_the_grpc_example_publishes_and_consumes(node, rest):
    example = ROOT / "examples/consumer.py"
    assert example.read_text() in (ROOT / "docs/grpc.md").read_text()
    await rest.subscribe()
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, example, node.grpc),
        env=os.environ | {"THEBUS_TOKEN": node.token},
        stdout=asyncio.subprocess.PIPE,
    )
    try:
        assert (await process.stdout.readline()).endswith(b"{'orderId': 7}\n")

        async def acked():
            return (await rest.queue())["done"] == 1

        await eventually(acked)
    finally:
        process.kill()
        await process.wait()
