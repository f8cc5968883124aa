"""Publishing, and reading what was published."""

from codecs import BOM_UTF8

from tests.api.helpers import (
    MIB,
    assert_error,
    drain,
    ids,
    nested,
    publish_many,
    queue,
    refused,
    send,
    text_of_size,
)
from tests.support.clients import GrpcBus

TRACEPARENT = "00-0123456789abcdef0123456789abcdef-0123456789abcdef-01"


async def test_any_json_value_comes_out_as_it_went_in(bus):
    await bus.subscribe()
    payloads = [
        *(b"null", b"false", b"0", b'""', b"[]", b"990.00", b"1e400", b"9" * 400),
        *(b'{ "b": 1,\n"a": 2, "a": 3 }', rb'{"\u0000": "\u0000"}', '"счёт 🚌"'.encode()),
        *(nested(127), text_of_size(MIB)),
    ]
    for payload in payloads:
        await bus.publish("orders", payload)
    await bus.publish("orders", BOM_UTF8 + b"{}")
    assert [message.raw for message in await drain(bus)] == [*payloads, b"{}"]


async def test_what_is_not_json_or_is_past_a_limit_is_not_stored(bus):
    await bus.subscribe()
    for payload in (
        *(b"", b" ", b"{", b"{'a': 1}", b"[1,]", b"1 2", b"NaN", b"01", b"\0", b'"\n"'),
        *(b'"\xff"', '"счёт"'.encode("cp1251"), BOM_UTF8, BOM_UTF8 * 2 + b"{}"),
        *("{}".encode(encoding) for encoding in ("utf-16", "utf-16-le", "utf-16-be", "utf-32")),
    ):
        await refused(bus.publish("orders", payload), 400, "JSON")
    for levels in (128, 100_000):
        await refused(bus.publish("orders", nested(levels)), 400, "127 levels")
    assert await bus.history() == []


async def test_the_content_type_is_ignored(rest):
    for number, kind in enumerate(("", "text/plain; charset=koi8-r", "multipart/form-data")):
        name, headers = f"тема{number}", {"Content-Type": kind}
        body = BOM_UTF8 + f'{{"name": "{name}"}}'.encode()
        assert (await send(rest, "POST /admin/topics", body, headers=headers)).status_code == 201
        sent = await send(rest, f"POST /topics/{name}/messages", body, headers=headers)
        assert (sent.status_code, sent.json()["subscriptions"]) == (202, 0)
        assert [message["payload"] for message in await rest.history(name)] == [{"name": name}]


async def test_headers_keys_and_the_trace_reach_the_consumer(bus):
    await bus.subscribe()
    keys = {"ordering_key": "к" * 256, "idempotency_key": "и" * 256}
    await bus.publish("orders", 1, headers={"Region": "Питер"}, traceparent=TRACEPARENT, **keys)
    await bus.publish("orders", 2, ordering_key="", idempotency_key="", traceparent="broken")
    await bus.publish("orders", 3, ordering_key="", idempotency_key="")
    full, *bare = await bus.pull()
    assert (full.headers, full.traceparent) == ({"region": "Питер"}, TRACEPARENT)
    assert (full.ordering_key, full.producer) == (keys["ordering_key"], "tests")
    assert [(m.headers, m.ordering_key, m.traceparent) for m in bare] == [({}, None, None)] * 2

    stored, plain, _ = await bus.history()
    assert (stored["orderingKey"], stored["idempotencyKey"]) == tuple(keys.values())
    assert plain.keys() == {"id", "producer", "publishedAt", "headers", "payload"}


async def test_headers_keys_and_delays_have_limits(bus):
    await bus.create_topic()
    most = {f"h{n}": "v" for n in range(64)}
    for fields, cause in [
        ({"headers": most | {"extra": "v"}}, "64"),
        ({"headers": {"h": "я" * 8192}}, "16 KiB"),
        ({"headers": {"": "v"}}, "name"),
        ({"ordering_key": "я" * 257}, "512"),
        ({"idempotency_key": "x" * 513}, "512"),
        ({"delay_seconds": -1}, "delay"),
        ({"delay_seconds": 2**31 - 1}, "delay"),
    ]:
        await refused(bus.publish("orders", {}, **fields), 400, cause)
    for field in ("ordering_key", "idempotency_key"):
        await refused(bus.publish_batch("orders", [{"payload": 1, field: "a\0"}]), 400, "NUL")
    assert await bus.history() == []

    fitting = [most, {"h": "x" * 16383}]
    for headers in fitting:
        await bus.publish("orders", {}, headers=headers)
    await bus.publish_batch("orders", [{"payload": 1, "headers": {"a\0": "b\0"}}])
    assert [message["headers"] for message in await bus.history()] == [*fitting, {"a\0": "b\0"}]


async def test_http_headers_that_cannot_be_read_are_refused(rest):
    await rest.create_topic()
    for headers, cause in [
        ({"X-Bus-Region": b"\xff"}, "UTF-8"),
        ({"Ordering-Key": b"\xff"}, "UTF-8"),
        ({"Delay-Seconds": "soon"}, "Delay-Seconds"),
        ({"Delay-Seconds": "9" * 5000}, "Delay-Seconds"),
        ([("Idempotency-Key", "a"), ("Idempotency-Key", "b")], "two different"),
    ]:
        response = await send(rest, "POST /topics/orders/messages", {}, headers=headers)
        assert_error(response, 400, cause)
    assert await rest.history() == []


async def test_a_repeat_answers_as_the_first_did_for_as_long_as_the_message_lasts(bus):
    await bus.subscribe()
    await bus.create_topic("refunds")
    first = await bus.publish("orders", 1, idempotency_key="k")
    await bus.subscribe("later")
    await bus.post("/admin/topics/orders/schema", schema={"type": "object"})
    again = await bus.publish("orders", 1, idempotency_key="k")
    assert (first.duplicate, again.duplicate) == (False, True)
    assert (again.id, again.subscriptions) == (first.id, 1)
    assert (ids(await drain(bus)), await bus.queue("later")) == ([first.id], queue())
    assert not (await bus.publish("refunds", 1, idempotency_key="k")).duplicate

    await bus.post("/admin/topics/orders/prune", before="2999-01-01")
    assert not (await bus.publish("orders", {}, idempotency_key="k")).duplicate


async def test_a_batch_is_stored_whole_or_not_at_all(bus):
    await bus.create_topic(schema={"type": ["integer", "string"]})
    good = {"payload": 1, "idempotency_key": "k"}
    too_large = 400 if isinstance(bus, GrpcBus) else 413
    for messages, status, cause in [
        ([], 400, "none"),
        ([good, {"payload": {}}], 400, "messages[1]"),
        ([good, {"payload": 1, "delay_seconds": -1}], 400, "messages[1]"),
        ([good, {"payload": text_of_size(MIB + 1)}], too_large, "1 MiB"),
        ([good] * 1001, too_large, "1000"),
        ([good, *[{"payload": text_of_size(MIB)}] * 4], too_large, "4 MiB"),
    ]:
        await refused(bus.publish_batch("orders", messages), status, cause)
    assert await bus.history() == []

    first, other, repeat = await bus.publish_batch("orders", [good, {"payload": 2}, good])
    assert first.id == repeat.id < other.id
    assert (first.duplicate, other.duplicate, repeat.duplicate) == (False, False, True)
    assert len(await bus.publish_batch("orders", [{"payload": text_of_size(MIB)}] * 4)) == 4


async def test_a_delayed_message_waits_and_ages_from_the_end_of_its_delay(bus, clock):
    await bus.subscribe()
    sent = await bus.publish("orders", {}, delay_seconds=3600)
    await clock.advance(seconds=3000)
    stats = await bus.stats()
    assert (await bus.pull(), stats["queue"], stats["oldestReadySeconds"]) == ([], queue(1), 0)
    await clock.advance(seconds=900)
    assert 300 <= (await bus.stats())["oldestReadySeconds"] < 420
    assert ids(await bus.pull()) == [sent.id]


async def test_history_rises_by_id_from_an_inclusive_bound_with_a_clamped_limit(rest):
    await rest.create_topic()
    sent = await publish_many(rest, 1000)
    for query, expected in [
        ({}, sent[:50]),
        ({"from_id": sent[7], "limit": 2}, sent[7:9]),
        ({"limit": 10**30}, sent[:500]),
        ({"limit": 0, "from_id": -(10**30)}, sent[:1]),
        ({"from_id": 10**30}, []),
    ]:
        page = await rest.get("/topics/orders/messages", **query)
        assert (page["topic"], [m["id"] for m in page["messages"]]) == ("orders", expected)
