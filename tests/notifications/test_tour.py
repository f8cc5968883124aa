"""A notification's whole life, through every part that touches it."""

from tests.support.notifying import guid
from tests.support.waiting import eventually


async def test_from_request_to_inbox_fact_and_erasure(node, notifier, connect, clock):
    await notifier.declare(channels=["InApp", "Email", "Sms"], ttl_seconds=3600)
    await notifier.subscribe("facts", topic="pin.notifications.dispatched.v1")
    ann = await notifier.person(name="Анна", settings={"channels": {"sms": {"enabled": False}}})
    stranger = guid()

    sent = await notifier.enqueue(ann, stranger)
    assert (sent["enqueuedCount"], sent["skippedCount"]) == (5, 1)
    assert await notifier.enqueue(ann, source_message_id=sent["key"]) == sent

    me = connect(node, "notifier", await notifier.token_of(ann))
    page = await me.get("/api/me/notifications")
    assert (page["unread"], page["notifications"][0]["subject"]) == (1, "Заказ 7")
    assert await me.post(f"/api/me/notifications/{page['notifications'][0]['id']}/read") == {
        "unread": 0
    }

    await notifier.delete(f"/api/internal/recipients/{ann}")
    assert (await me.get("/api/me/notifications"))["notifications"] == []
    await clock.advance(hours=2)

    async def all_final():
        return (await notifier.queue("facts"))["ready"] == 5

    await eventually(all_final)
    facts = sorted(m.json["status"] for m in await notifier.pull("facts"))
    assert facts == ["Cancelled", "Expired", "Expired", "Sent", "Sent"]
    assert facts == sorted(
        n["status"] for n in (await notifier.progress(sent["key"]))["notifications"]
    )
    channels = (await notifier.get("/metrics"))["channels"]
    assert {c["channel"]: c["sent"] for c in channels if c["sent"]} == {"InApp": 2}


async def test_a_shared_payload_goes_once_nobody_else_waits_for_it(notifier, sql):
    async def payloads():
        await sql.execute("select thebus.erase_payloads()")
        return await sql.fetchval("select count(payload) from thebus.enqueues")

    await notifier.declare()
    ann, bob = guid(), guid()
    before = await notifier.enqueue(ann, bob)
    await notifier.delete(f"/api/internal/recipients/{ann}")
    after = await notifier.enqueue(ann, bob)
    await notifier.enqueue(ann)
    assert await payloads() == 2  # Bob's mails still wait
    for sent in (before, after):
        await notifier.post(f"/api/internal/notifications/{sent['key']}/cancel")
    assert await payloads() == 0
