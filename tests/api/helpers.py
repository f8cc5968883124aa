import json

import pytest

from tests.support.clients import RefusedError

MIB = 2**20
CODES = {
    400: "bad_request",
    401: "unauthorized",
    403: "forbidden",
    404: "not_found",
    405: "bad_request",
    409: "conflict",
    413: "bad_request",
    503: "internal_error",
}


def assert_error(response, status, cause=""):
    """The answer is the contract's error form, and its message has `cause` in it."""
    seen = f"{response.request.method} {response.request.url.path[:200]!r}: {response.text}"
    assert response.status_code == status, seen
    assert response.headers["content-type"] == "application/json", seen
    body = response.json()
    assert body.keys() == {"error", "message"}, seen
    assert body["error"] == CODES[status], seen
    assert body["message"] and cause in body["message"], seen


async def send(bus, route, body=None, **options):
    """`route` is like "POST /admin/topics". A body that is not bytes goes as JSON."""
    content = body if body is None or isinstance(body, bytes) else json.dumps(body)
    return await bus.http.request(*route.split(" ", 1), content=content, **options)


async def refused(call, status, cause=""):
    """A client's call fails in this way, over either interface."""
    with pytest.raises(RefusedError) as caught:
        await call
    assert caught.value.status == status, caught.value
    assert cause in caught.value.message


def nested(levels):
    return b"[" * levels + b"]" * levels


def text_of_size(size):
    return b'"' + b"x" * (size - 2) + b'"'


def queue(ready=0, inflight=0, done=0, dead=0):
    return {"ready": ready, "inflight": inflight, "done": done, "dead": dead}


def ids(messages):
    return [message.id for message in messages]


def tokens(messages):
    return [message.token for message in messages]


async def publish_many(bus, count, **fields):
    return ids(await bus.publish_batch("orders", [{"payload": n, **fields} for n in range(count)]))


async def drain(bus, name="billing"):
    """Pull and ack until nothing is due."""
    got = []
    while batch := await bus.pull(name, max=100):
        await bus.ack(name, *tokens(batch))
        got += batch
    return got


async def bury(bus, name="billing"):
    """Fail everything that is due until it is dead."""
    while batch := await bus.pull(name, max=100):
        await bus.nack(name, *tokens(batch), reason="no stock")


async def everything(bus):
    """All that an admin can see, less the ages that change by themselves."""
    subscriptions = (await bus.get("/subscriptions"))["subscriptions"]
    return [
        [subscription | {"oldestReadySeconds": 0} for subscription in subscriptions],
        await bus.get("/topics"),
        await bus.get("/admin/tokens"),
        await bus.get("/admin/audit", limit=500),
    ]
