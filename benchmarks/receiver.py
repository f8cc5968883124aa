"""The endpoint of the push rows, in a process of its own: `python -m benchmarks.receiver PORT`."""

import asyncio
import sys

import msgspec
import uvloop
from aiohttp import web

from benchmarks.messages import Numbered


class Pushed(msgspec.Struct):
    payload: Numbered


parse = msgspec.json.Decoder(Pushed).decode
numbers = []
hanging = set()


async def accept(request):
    numbers.append(parse(await request.read()).payload.n)
    return web.Response(status=204)


async def hang(request):
    hanging.add(request.match_info["name"])
    await asyncio.Event().wait()


async def report(request):
    arrived = numbers.copy()
    numbers.clear()
    return web.json_response({"arrived": arrived, "hanging": len(hanging)})


app = web.Application()
app.add_routes([web.post("/", accept), web.post("/hang/{name}", hang), web.get("/", report)])
web.run_app(
    app,
    host="127.0.0.1",
    port=int(sys.argv[1]),
    backlog=4096,
    access_log=None,
    handler_cancellation=True,
    shutdown_timeout=0.01,
    print=lambda _: print("ready", flush=True),
    loop=uvloop.new_event_loop(),
)
