"""Events coming in: the contact replica, erasure, and kinds that a topic triggers."""

import asyncio
import random

import pytest

from tests.support.clients import RefusedError
from tests.support.mailbox import text_of
from tests.support.notifying import SHIPPED, guid
from tests.support.posting import ADDRESS, CONTACTS, IDENTITY, OUTCOMES, mailbox, post, settings

__all__ = ["mailbox", "post", "settings"]  # fixtures

TRIGGER = "thebus.trigger.OrderShipped"


async def contact(sql, person):
    query = "select status, name, email, locale from thebus.recipients where id = $1"
    return tuple(await sql.fetchrow(query, person))


async def test_n5_a_late_address_wakes_the_mail_in_its_owners_words(post, notifier, mailbox):
    english = {"Email": {"subject": "Order", "body": "Hello, {{ recipient.name }}"}}
    await notifier.declare(templates=SHIPPED["templates"] | {"en": english})
    ann = guid()
    key = await post.enqueue(ann)
    await post.identify({"userId": ann, "version": 1, "name": "Ann", "locale": "en-GB"})
    assert "no address" in (await post.state(key))["reason"]

    event = {"userId": ann, "version": 2, "email": ADDRESS, "tenantId": "acme"}
    await post.identify(event, event)
    await post.until(key, status="Sent")
    await notifier.person(ann, email="other@example.com")
    await post.until_drained()
    assert [text_of(mail) for mail in mailbox.mails] == ["Hello, Ann"]
    assert [fact["tenantId"] for fact in await post.facts()] == ["acme"]


async def test_n5_an_address_that_comes_during_the_enqueue(node, post, mailbox, monkeypatch):
    records, ann = node.core.notifications.records, guid()
    commit = records.with_routing

    async def overtaken(*arguments):
        monkeypatch.undo()
        await post.notifier.person(ann, email=ADDRESS)
        return await commit(*arguments)

    monkeypatch.setattr(records, "with_routing", overtaken)
    await post.until(await post.enqueue(ann), status="Sent")
    await post.until_drained()
    assert mailbox.recipients == [ADDRESS]


async def test_n5_addresses_race_enqueues(post, notifier, mailbox):
    people = {guid(): f"person{n}@example.com" for n in range(30)}
    await asyncio.gather(
        *(
            call
            for person, email in people.items()
            for call in (post.enqueue(person), notifier.person(person, email=email))
        )
    )
    await post.until_drained()
    assert sorted(mailbox.recipients) == sorted(people.values())


async def test_n6_the_newest_value_of_each_field_wins(post, sql):
    history = [
        {"version": 1, "name": "Ann", "email": "old@example.com", "locale": "en"},
        {"version": 2, "email": ADDRESS, "status": "Blocked"},
        {"version": 3, "locale": None},
        {"version": 10, "status": "Active", "unheardOf": True},
    ]
    people = [guid() for _ in range(20)]
    events = [event | {"userId": person} for person in people for event in history * 2]
    random.Random(6).shuffle(events)
    for start in range(0, len(events), 40):
        await post.identify(*events[start : start + 40])
    assert {await contact(sql, person) for person in people} == {("Active", "Ann", ADDRESS, None)}


async def test_a_put_changes_only_what_it_gives_and_outlasts_a_repeated_event(post, notifier, sql):
    ann = guid()
    event = {"userId": ann, "version": 1, "name": "Ann", "email": ADDRESS, "locale": "en"}
    await post.identify(event)
    await notifier.person(ann, name="Anna", locale=None)
    await post.identify(event)
    assert await contact(sql, ann) == ("Active", "Anna", ADDRESS, None)


async def test_n6_an_erased_person_stays_erased(post, notifier, sql):
    ann = await post.person(name="Ann")
    # What an identity service leaves in a deleted account's fields need not be valid.
    await post.identify({"userId": ann, "version": 5, "status": "Deleted", "email": "deleted-17"})
    revival = {"userId": ann, "status": "Active", "email": ADDRESS}
    await post.identify(revival | {"version": 4}, revival | {"version": 6})
    with pytest.raises(RefusedError, match=r"409.*erased"):
        await notifier.person(ann, email=ADDRESS)
    with pytest.raises(RefusedError, match=r"409.*erased"):
        await notifier.token_of(ann)

    assert await contact(sql, ann) == ("Deleted", None, None, None)
    answer = await notifier.enqueue(ann)
    assert (answer["enqueuedCount"], answer["skippedCount"]) == (0, 2)


async def tables_with(sql, text):
    tables = await sql.fetch("select tablename from pg_tables where schemaname = 'thebus'")
    # Messages are bytes, which a row's text shows in hex.
    query = "select exists (select from thebus.{} t where t::text ~ $1)"
    pattern = f"{text}|{text.encode().hex()}"
    return {name for (name,) in tables if await sql.fetchval(query.format(name), pattern)}


async def test_erasure_leaves_nothing_of_the_person(post, notifier, mailbox, sql):
    await notifier.declare(channels=["InApp", "Email", "Sms"])
    ann = await post.person(name="Quillfeather", email="Quillfeather@example.com")
    bob = await post.person(name="Bob")
    mailbox.answer("RCPT", "550 5.1.1 <Quillfeather@example.com> is unknown")
    await notifier.enqueue(ann, payload={"orderId": 7, "note": "for Quillfeather"})
    await post.until_drained()
    await post.until(await post.enqueue(bob), status="Sent")
    assert await tables_with(sql, "Quillfeather") == {"recipients", "notifications", "enqueues"}

    await notifier.delete(f"/api/internal/recipients/{ann}")
    assert await tables_with(sql, "Quillfeather") == set()
    assert await tables_with(sql, ADDRESS) == {"recipients", "notifications"}


async def test_erasure_spares_a_payload_that_another_still_needs(post, notifier, mailbox):
    ann, bob = guid(), guid()
    await post.enqueue(ann, bob, payload={"orderId": 42})
    await notifier.delete(f"/api/internal/recipients/{ann}")
    await notifier.person(bob, email=ADDRESS)
    [mail] = await mailbox.received()
    assert mail["Subject"] == "Заказ 42"


async def test_a_blocked_account_gets_nothing_until_it_is_active(post, notifier):
    await notifier.declare(required=True)
    ann = await post.person(status="Blocked")
    progress = await notifier.progress(await post.enqueue(ann, urgency="Critical"))
    assert progress["notifications"] == []
    assert "blocked" in progress["skipped"][0]["reason"]
    await post.identify({"userId": ann, "version": 1, "status": "active"})
    await post.until(await post.enqueue(ann), status="Sent")


async def test_an_unusable_contact_event_is_a_dead_letter_with_its_cause(post, notifier, sql):
    ann = guid()
    good = {"userId": ann, "version": 1}
    causes = {
        "userId": good | {"userId": "ann"},
        "version": {"userId": ann},
        "email": good | {"email": "ann at example.com"},
        "timeZone": good | {"timeZone": "Mars/Olympus"},
        "status": good | {"status": "Asleep"},
        "name": good | {"name": "A\0nn"},
        "dictionary": [good],
        "range": b'{"version": 1e999}',
    }
    await post.identify(*causes.values(), good | {"name": "Ann"})
    dead = sorted(await notifier.dead(CONTACTS), key=lambda letter: letter["messageId"])
    for cause, letter in zip(causes, dead, strict=True):
        assert cause in letter["lastError"]
    assert await contact(sql, ann) == ("Active", "Ann", None, None)


async def declare_trigger(post, topic="orders", recipients="payload.buyer", filter=None, **kind):
    trigger = {"topic": topic, "recipients": recipients, "filter": filter}
    await post.notifier.declare(trigger=trigger, **kind)
    await post.node.core.consumers.take_turns()


async def test_a_topics_events_trigger_a_kind_once(post, notifier, mailbox):
    await notifier.create_topic("orders")
    await declare_trigger(post, filter={"payload.state": "shipped"})
    ann, bob = await post.person(), await post.person(email="bob@example.com")
    for order, state, buyer in [
        (1, "shipped", ann),
        (2, "paid", ann),
        (3, "shipped", [ann, bob]),
        (4, "shipped", []),
    ]:
        await notifier.publish("orders", {"orderId": order, "state": state, "buyer": buyer})
    await post.until_drained(TRIGGER)
    await post.until_drained()
    assert sorted((mail["Subject"], *mail.envelope.rcpt_tos) for mail in mailbox.mails) == [
        ("Заказ 1", ADDRESS),
        ("Заказ 3", ADDRESS),
        ("Заказ 3", "bob@example.com"),
    ]
    assert await notifier.dead(TRIGGER) == []


async def test_a_trigger_that_moves_takes_the_new_topics_events(post, notifier, mailbox):
    ann = await post.person()
    for order, topic in enumerate(["orders", "parcels"], 1):
        await notifier.create_topic(topic)
        await declare_trigger(post, topic)
        await notifier.publish(topic, {"orderId": order, "buyer": ann})
        assert (await mailbox.received(order))[-1]["Subject"] == f"Заказ {order}"


async def test_an_unusable_trigger_event_is_a_dead_letter_until_mended(post, notifier, mailbox):
    await notifier.create_topic("orders")
    await declare_trigger(post, name="OrderPaid", templates={})
    trigger, ann = "thebus.trigger.OrderPaid", await post.person()
    causes = {
        "payload.buyer": {"orderId": 1},
        "recipientUserIds": {"orderId": 2, "buyer": "ann"},
        "orderId": {"orderId": "three", "buyer": ann},
        "template": {"orderId": 4, "buyer": ann},
    }
    await notifier.publish_batch("orders", [{"payload": event} for event in causes.values()])
    await post.until_drained(trigger)
    dead = sorted(await notifier.dead(trigger), key=lambda letter: letter["messageId"])
    for cause, letter in zip(causes, dead, strict=True):
        assert cause in letter["lastError"]

    await declare_trigger(post, name="OrderPaid")
    await notifier.post(f"/subscriptions/{trigger}/dead/requeue", ids=[dead[-1]["deliveryId"]])
    [mail] = await mailbox.received()
    assert mail["Subject"] == "Заказ 4"


async def test_outcomes_cannot_trigger_each_other_for_ever(post, notifier):
    for name in ("Ping", "Pong"):
        await declare_trigger(
            post,
            *(OUTCOMES, "payload.recipientUserId"),
            name=name,
            channels=["InApp"],
            schema={"type": "object"},
            templates={"ru": {"InApp": {"body": name}}},
        )
    await post.until(await post.enqueue(await post.person()), status="Sent")
    for name in ("Ping", "Pong", "Ping"):
        await post.until_drained(f"thebus.trigger.{name}")
    assert sorted(fact["kind"] for fact in await post.facts()) == ["OrderShipped", "Ping", "Pong"]


@pytest.mark.parametrize("topic", [IDENTITY, OUTCOMES])
async def test_publishing_to_a_pin_topic_needs_a_scope_that_names_it(node, rest, connect, topic):
    async def publish(scope):
        bus = connect(node, token=(await rest.issue(scope))["token"])
        return await bus.publish(topic, {"userId": guid(), "version": 1})

    for scope in ("pub:*", "pub:p*", "notifications.recipients"):
        with pytest.raises(RefusedError, match="403"):
            await publish(scope)
    assert (await publish("pub:pin.*")).id < (await publish(f"pub:{topic}")).id


async def test_the_read_scope_sees_no_address(node, post, notifier, connect):
    await notifier.subscribe("crm", topic=IDENTITY, max_attempts=1)
    await post.identify({"userId": guid(), "email": ADDRESS})
    [delivery] = await notifier.pull("crm")
    await notifier.nack("crm", delivery.token)
    reader = connect(node, token=(await notifier.issue("read"))["token"])
    for path in (
        f"/topics/{IDENTITY}/messages",
        f"/subscriptions/{CONTACTS}/dead",
        "/subscriptions/crm/dead",
    ):
        assert ADDRESS in (await notifier.http.get(path)).text
        assert ADDRESS not in (await reader.http.get(path)).text
