"""What goes in comes out unchanged, once, and by the current rules."""

import asyncio
from contextlib import suppress
from urllib.parse import urlsplit

import pytest

from tests.support.clients import RefusedError
from tests.support.consuming import drain, ids

AWKWARD = [
    rb'{"kind": "order", "text": "a\u0000b", "\u0000": 1}',
    b'{"kind": "order", "total": 990.00}',
    b'{"kind": "order", "total": 1e400}',
    b'{"kind": "order", "total": 1e99999999999999999999}',
    b'{"kind": "order", "total": 123456789012345678901234567890}',
    b'{"kind": "order", "total": 1, "total": 2}',
    b'{ "z" :\t-0,\n"kind":"order" }',
]
BARE = [b"null", b"990.00", b"1e400", rb'"\u0000"']
NOT_JSON = [b"NaN", b'{"total": NaN}', b'"\xff\xfe"', b'"\xd0"', rb'"\ud800"', rb'["\udc00"]', b""]


@pytest.mark.parametrize("filtered", [False, True], ids=["plain", "filtered"])
async def test_b1_payloads_come_back_byte_for_byte(bus, filtered):
    await bus.subscribe()
    if filtered:
        await bus.subscribe("picky", filter={"payload.kind": "order"})
    payloads = AWKWARD + BARE
    for payload in payloads:
        await bus.publish("orders", payload)
    await bus.publish_batch("orders", [{"payload": payload} for payload in payloads])

    assert [message.raw for message in await drain(bus)] == payloads * 2
    if filtered:
        assert [message.raw for message in await drain(bus, "picky")] == AWKWARD * 2
    history = await bus.request("GET", "/topics/orders/messages")
    assert [payload for payload in AWKWARD if history.content.count(payload) != 2] == []


@pytest.mark.parametrize("conditions", [None, {"payload.total": 1}], ids=["plain", "filtered"])
async def test_b1_what_is_not_json_is_refused(bus, conditions):
    await bus.subscribe(filter=conditions)
    for payload in NOT_JSON:
        with pytest.raises(RefusedError, match=r"^400"):
            await bus.publish("orders", payload)
        with pytest.raises(RefusedError, match=r"^400"):
            await bus.publish_batch("orders", [{"payload": 1}, {"payload": payload}])
    assert await bus.history() == []


async def test_b1_a_nul_in_a_key_or_header_is_kept_or_refused(bus):
    await bus.subscribe()
    await bus.subscribe("picky", filter={"headers.region": "spb"})
    for fields in [
        {"idempotency_key": "a\0b"},
        {"ordering_key": "a\0b"},
        {"headers": {"region": "a\0b"}},
        {"headers": {"a\0b": "spb"}},
    ]:
        try:
            await bus.publish_batch("orders", [{"payload": 1} | fields])
        except RefusedError as error:
            assert error.status == 400, fields
        else:
            [message] = await drain(bus)
            assert message.headers == fields.get("headers", {})
            assert message.ordering_key == fields.get("ordering_key")


async def test_b1_a_nul_in_an_http_header_is_refused(node, rest):
    await rest.subscribe()
    for name in ["X-Bus-Region", "Ordering-Key", "Idempotency-Key"]:
        # By hand, since httpx would not send it.
        reader, writer = await asyncio.open_connection("127.0.0.1", urlsplit(node.http).port)
        writer.write(
            "POST /thebus/api/v1/topics/orders/messages HTTP/1.1\r\nHost: bus\r\n"
            f"Authorization: Bearer {node.token}\r\n{name}: a\0b\r\n"
            "Content-Length: 1\r\n\r\n1".encode()
        )
        status_line = await reader.readline()
        writer.close()
        assert status_line.split()[1] == b"400"


async def test_b1_a_nul_in_a_reason_does_not_lose_the_nack(bus):
    await bus.subscribe(max_attempts=1)
    await bus.publish("orders", 1)
    [message] = await bus.pull()

    assert (await bus.nack("billing", message.token, reason="bad\0byte")).updated == 1
    [dead] = await bus.dead()
    assert (dead["lastError"][:3], dead["lastError"][-4:]) == ("bad", "byte")


async def test_b2_racing_publishes_with_one_key_make_one_message(rest, clients):
    await rest.subscribe()
    stored = []
    for key in ["first", "second", "third"]:
        # Every fifth call repeats the key within its own batch.
        calls = [
            clients[n % 4].publish_batch(
                "orders", [{"payload": n, "idempotency_key": key}] * (1 if n % 5 else 3)
            )
            for n in range(50)
        ]
        results = [result for batch in await asyncio.gather(*calls) for result in batch]

        [original] = [result for result in results if not result.duplicate]
        assert {(result.id, result.subscriptions) for result in results} == {(original.id, 1)}
        stored.append(original.id)

    assert [message["id"] for message in await rest.history()] == stored
    assert ids(await drain(rest)) == stored


async def test_b2_a_key_repeated_within_a_batch_keeps_its_first_payload(bus):
    await bus.subscribe()
    batch = [{"payload": n, "idempotency_key": "once"} for n in range(50)]
    results = await bus.publish_batch("orders", batch)

    assert [result.duplicate for result in results] == [False] + [True] * 49
    [message] = await drain(bus)
    assert (message.json, {message.id}) == (0, set(ids(results)))


async def test_b3_paging_history_during_publishes_misses_nothing(rest, clients):
    await rest.create_topic()

    # Large batches commit slowly, which gives small ones the chance to overtake them.
    async def publish(client, size, times):
        batch = [{"payload": 1}] * size
        return [r.id for _ in range(times) for r in await client.publish_batch("orders", batch)]

    publishing = asyncio.gather(
        *(publish(client, *load) for client in clients for load in [(1, 40), (50, 15)])
    )
    seen = []
    while True:
        finished = publishing.done()
        page = await rest.history(from_id=seen[-1] + 1 if seen else 0, limit=500)
        seen += [message["id"] for message in page]
        if finished and not page:
            break

    assert seen == sorted(id_ for sent in await publishing for id_ in sent)


async def test_b4_the_next_publish_obeys_a_change_made_on_another_process(clients):
    rest, other_rest, rpc, other_rpc = clients
    pairs = [(rest, other_rest), (rest, other_rpc), (other_rest, rest), (other_rest, rpc)]
    for n, (admin, publisher) in enumerate(pairs):
        topic, name = f"orders{n}", f"billing{n}"

        async def fanout(payload, publisher=publisher, topic=topic):
            with suppress(RefusedError):
                return (await publisher.publish(topic, payload)).subscriptions

        # Each publish leaves the old rules in the publisher's cache, a missing topic included.
        assert await fanout({"city": "spb"}) is None
        await admin.create_topic(topic)
        assert await fanout({"city": "spb"}) == 0
        await admin.subscribe(name, topic, filter={"payload.city": "spb"})
        assert await fanout({"city": "spb"}) == 1
        await admin.post(f"/admin/subscriptions/{name}/filter", filter={"payload.city": "msk"})
        assert await fanout({"city": "spb"}) == 0
        await admin.post(f"/admin/subscriptions/{name}/filter", filter=None)
        assert await fanout({"city": "spb"}) == 1

        await admin.post(f"/admin/topics/{topic}/schema", schema={"required": ["total"]})
        with pytest.raises(RefusedError, match=r"^400.*total"):
            await publisher.publish(topic, {"city": "spb"})
        await admin.post(f"/admin/topics/{topic}/schema", schema=None)
        assert await fanout({"city": "spb"}) == 1
        assert len(await drain(admin, name)) == 3


async def test_b22_a_cyrillic_header_matches_its_filter(bus):
    await bus.subscribe(filter={"headers.region": "Москва"})
    await bus.publish("orders", 1, headers={"Region": "Казань"})
    sent = await bus.publish("orders", 2, headers={"Region": "Москва"})

    [message] = await bus.pull()
    assert (message.id, message.headers) == (sent.id, {"region": "Москва"})


async def test_b22_a_cyrillic_key_is_one_chain_over_both_interfaces(rest, rpc):
    # In UTF-8, its last letter ends with the byte that Latin-1 reads as a space.
    key = "заказ-Р"
    await rest.subscribe()
    sent = [await client.publish("orders", 1, ordering_key=key) for client in (rest, rpc, rest)]

    for client, expected in zip((rpc, rest, rpc), sent, strict=True):
        [message] = await client.pull()
        assert (message.id, message.ordering_key) == (expected.id, key)
        await client.ack("billing", message.token)
