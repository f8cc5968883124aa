"""`thebus apply`, through the real command and through the route behind it."""

import asyncio
import json
import stat
from pathlib import Path
from subprocess import PIPE, CompletedProcess

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from typer.testing import CliRunner

from tests.support.clients import RefusedError
from tests.support.notifying import SHIPPED
from tests.support.servers import THEBUS, environment, free_port, reachable_folder, serve_process
from thebus.cli.document import Document
from thebus.cli.main import app

EXAMPLE = Path(__file__).parents[1] / "examples" / "shop.yaml"
ORDERS = {"name": "orders"}
BILLING = {"name": "billing", "topic": "orders"}
PUSH = """\
topics:
  - name: orders
subscriptions:
  - {name: hook, topic: orders, mode: push, endpointUrl: "http://127.0.0.1:%d/hook"}
"""


@pytest.fixture
def command(tmp_path):
    """Runs the command in a scratch folder, with these THEBUS_* variables and no others."""

    async def run(*arguments, env=None, **variables):
        process = await asyncio.create_subprocess_exec(
            *(THEBUS, "apply", *arguments),
            env=environment(**{"data": tmp_path} | variables) | (env or {}),
            cwd=tmp_path,
            stdout=PIPE,
            stderr=PIPE,
        )
        out, err = await process.communicate()
        return CompletedProcess(arguments, process.returncode, out.decode(), err.decode())

    return run


@pytest.fixture
def apply(node, command, tmp_path):
    async def apply(text, *options):
        (tmp_path / "bus.yaml").write_text(text)
        direct = {"no_proxy": "127.0.0.1"}
        return await command("bus.yaml", *options, url=node.http, token=node.token, env=direct)

    return apply


@pytest.fixture
def state(sql):
    """All that an apply could write."""

    async def state():
        tables = ["topics", "subscriptions", "kinds", "templates", "audit"]
        rows = "select array(select (to_jsonb(t) - 'retention_cursor' - 'retention_began_at')::text"
        return [await sql.fetchval(f"{rows} from thebus.{name} t order by id)") for name in tables]

    return state


async def changes(client, **document):
    """As {name: {field: (before, after)}}."""
    return {
        change["name"]: {f["field"]: (f.get("before"), f.get("after")) for f in change["fields"]}
        for change in (await client.post("/admin/apply", **document))["changes"]
    }


async def mistakes(client, **document):
    with pytest.raises(RefusedError, match="400") as refused:
        await client.post("/admin/apply", **document)
    return {detail.get("field"): detail["cause"] for detail in refused.value.body["details"]}


async def inbox_of(node, connect, notifier, person):
    me = connect(node, "notifier", await notifier.token_of(person))
    return (await me.get("/api/me/notifications"))["notifications"]


async def test_the_example_is_shown_then_made_then_left_alone(
    node, connect, notifier, apply, state
):
    example, empty = EXAMPLE.read_text(), await state()
    dry = await apply(example, "--dry-run")
    assert "+ create topic orders.placed\n    retentionDays: 7\n" in dry.stdout
    assert '    title: "Заказ в пути"\n' in dry.stdout
    assert await state() == empty

    real = await apply(example)
    assert (real.returncode, real.stderr) == (0, "")
    assert real.stdout.splitlines() == [*dry.stdout.splitlines()[:-1], "Made 6 changes."]

    made = await state()
    assert (await apply(example)).stdout == "Nothing to change.\n"
    assert await changes(notifier, **Document(EXAMPLE).data) == {}
    assert await state() == made

    await notifier.publish("orders.placed", {"orderId": 1, "delivery": "pickup"})
    await notifier.publish("orders.placed", {"orderId": 2, "delivery": "post"})
    assert [m.json["orderId"] for m in await notifier.pull("warehouse")] == [2]
    for locale, subject in [("ru", "Заказ №7 в пути"), ("en-GB", "Order 7 is on its way")]:
        person = await notifier.person(locale=locale)
        assert (await notifier.enqueue(person))["enqueuedCount"] == 2
        [item] = await inbox_of(node, connect, notifier, person)
        assert (item["subject"], item["url"]) == (subject, "/orders/7")


async def test_a_change_shows_both_values_and_warns_of_a_missing_template(notifier, apply):
    await notifier.create_topic("orders", retention_days=3, schema={"type": "object"})
    result = await apply("topics: [{name: orders, retentionDays: 9}]\nkinds: [{name: Bare}]")
    assert result.returncode == 0
    assert result.stdout.splitlines()[:3] == [
        "~ change topic orders",
        "    retentionDays: 3 -> 9",
        '    schema: {"type": "object"} -> (none)',
    ]
    assert result.stderr == "warning: Bare has no template in ru, the default locale\n"


async def test_each_mistake_is_reported_at_its_place(apply, state):
    before = await state()
    result = await apply("""\
topics:
  - name: orders
    retentionDay: 3
subscriptions:
  - name: billing
  - name: audit
    topic: orders
    maxAttempts: many
kinds:
  - name: Hello
    templates:
      ru:
        Pigeon: {body: hi}
""")
    assert (result.returncode, result.stdout) == (1, "")
    assert [line.split(": ")[:2] for line in result.stderr.splitlines()] == [
        ["bus.yaml:3:5", "topics.0.retentionDay"],
        ["bus.yaml:5:5", "subscriptions.0.topic"],
        ["bus.yaml:8:5", "subscriptions.1.maxAttempts"],
        ["bus.yaml:13:9", "kinds.0.templates.ru.Pigeon"],
    ]
    assert await state() == before


async def test_a_template_mistake_is_placed_however_its_channel_is_spelt(apply):
    result = await apply("""\
kinds:
  - name: Hello
    schema: {type: object, properties: {orderId: {type: integer}}}
    templates:
      ru:
        inapp:
          body: Order {{ payload.orderID }}
""")
    assert result.stderr.startswith("bus.yaml:7:11: kinds.0.templates.ru.InApp.body: ")
    assert "orderID" in result.stderr


async def test_a_new_push_secret_goes_only_to_the_secrets_file(apply, state, sql, tmp_path):
    text, before = PUSH % free_port(), await state()
    refused = await apply(text)
    assert refused.returncode == 1
    assert "hook" in refused.stderr and "--secrets-file" in refused.stderr
    assert (await apply(text, "--secrets-file", "missing/secrets.json")).returncode == 1
    assert (await apply(text, "--secrets-file", "bus.yaml")).returncode == 1
    assert (tmp_path / "bus.yaml").read_text() == text
    assert await state() == before

    file = tmp_path / "secrets.json"
    file.write_text('{"older": "kept"}')
    file.chmod(0o644)
    result = await apply(text, "--secrets-file", file)
    secret = await sql.fetchval("select push_secret from thebus.subscriptions where name = 'hook'")
    assert json.loads(file.read_text()) == {"older": "kept", "hook": secret}
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert secret not in result.stdout + result.stderr + str((await state())[-1])


async def test_no_answer_but_the_first_holds_a_secret_or_a_password(notifier, sql):
    url = f"127.0.0.1:{free_port()}/hook"
    hook = BILLING | {"mode": "push", "endpointUrl": f"http://me:hunter2@{url}"}
    document = {"topics": [ORDERS], "subscriptions": [hook]}
    dry = await notifier.request("POST", "/admin/apply?dryRun=true", json=document)
    assert (dry.json()["needSecrets"], dry.json()["secrets"]) == (["billing"], {})

    made = await notifier.post("/admin/apply", **document)
    again = await notifier.post("/admin/apply", subscriptions=[hook | {"maxAttempts": 2}])
    assert (again["needSecrets"], again["secrets"]) == ([], {})
    kept = await sql.fetchval("select push_secret from thebus.subscriptions where name = 'billing'")
    assert made["secrets"] == {"billing": kept}
    assert "hunter2" not in f"{dry.text} {made} {again} {await notifier.get('/admin/audit')}"


async def test_a_late_mistake_undoes_all_that_came_before(notifier, state):
    await notifier.create_topic("orders")
    before = await state()
    found = await mistakes(
        notifier,
        topics=[ORDERS | {"retentionDays": 1}, {"name": "refunds"}],
        subscriptions=[BILLING],
        kinds=[SHIPPED, {"name": "Lost", "trigger": {"topic": "nil", "recipients": "payload.id"}}],
    )
    assert list(found) == ["kinds.1.trigger.topic"]
    assert await state() == before


async def test_what_is_left_out_stays(node, connect, notifier, state):
    await changes(notifier, topics=[ORDERS], subscriptions=[BILLING], kinds=[SHIPPED])
    before = await state()
    assert await changes(notifier, topics=[], subscriptions=[], kinds=[]) == {}
    assert await state() == before

    english = SHIPPED | {"templates": {"en": {"InApp": {"body": "On its way"}}}}
    answer = await notifier.post("/admin/apply", kinds=[english])
    assert ([c["name"] for c in answer["changes"]], answer["warnings"]) == (["OrderShipped/en"], [])
    person = await notifier.person(locale="ru")
    await notifier.enqueue(person)
    assert (await inbox_of(node, connect, notifier, person))[0]["subject"] == "Заказ 7"


async def test_an_omitted_field_returns_to_its_default_but_a_pause_stays(notifier):
    await changes(
        notifier,
        topics=[ORDERS | {"retentionDays": 3}],
        subscriptions=[BILLING | {"maxAttempts": 2, "filter": {"payload.big": True}}],
        kinds=[{"name": "Hello", "urgency": "High"}],
    )
    await notifier.post("/admin/subscriptions/billing/pause")
    bare = {"topics": [ORDERS], "subscriptions": [BILLING], "kinds": [{"name": "Hello"}]}
    assert await changes(notifier, **bare) == {
        "orders": {"retentionDays": (3, 30)},
        "billing": {"maxAttempts": (2, 8), "filter": ({"payload.big": True}, None)},
        "Hello": {"urgency": ("High", "Normal")},
    }
    await notifier.publish("orders", {"big": False})
    assert await notifier.pull() == []
    await notifier.post("/admin/subscriptions/billing/resume")
    assert len(await notifier.pull()) == 1


async def test_the_order_of_keys_is_no_change_but_true_for_one_is(notifier):
    async def filtered(conditions):
        subscriptions = [BILLING | {"filter": conditions}]
        return await changes(notifier, topics=[ORDERS], subscriptions=subscriptions)

    await filtered({"payload.a": 1, "payload.b": 2})
    assert await filtered({"payload.b": 2, "payload.a": 1}) == {}
    assert list(await filtered({"payload.b": 2, "payload.a": True})) == ["billing"]
    assert (await notifier.publish("orders", {"a": True, "b": 2})).subscriptions == 1


async def test_a_changed_template_is_a_new_version_used_at_once(node, connect, notifier, sql):
    person = await notifier.person()
    for text in ["one", "one", "two"]:
        await notifier.declare(templates={"ru": {"InApp": {"body": text}}})
        await notifier.enqueue(person)
    inbox = await inbox_of(node, connect, notifier, person)
    assert [item["body"] for item in inbox] == ["two", "one", "one"]
    versions = await sql.fetch("select version, status from thebus.templates order by 1")
    assert [tuple(row) for row in versions] == [(1, "Archived"), (2, "Active")]


@pytest.mark.parametrize("settings", [{"default_locale": "en-GB"}])
async def test_each_kind_with_no_template_in_the_default_locale_is_named(notifier):
    english = {"name": "Fine", "templates": {"en": {"InApp": {"body": "hi"}}}}
    for _ in range(2):
        answer = await notifier.post("/admin/apply", kinds=[SHIPPED, english, {"name": "Bare"}])
        assert [warning.split()[0] for warning in answer["warnings"]] == ["OrderShipped", "Bare"]


async def test_refusals_name_their_field_and_change_nothing(notifier, state):
    await changes(
        notifier, topics=[ORDERS, {"name": "refunds"}], subscriptions=[BILLING], kinds=[SHIPPED]
    )
    before, hi = await state(), {"body": "hi"}
    for field, document in [
        ("topic", {"topics": [], "topic": [ORDERS]}),
        ("topics.1.name", {"topics": [ORDERS, ORDERS]}),
        ("topics.0.schema", {"topics": [ORDERS | {"schema": {"type": "text"}}]}),
        ("subscriptions.0.topic", {"subscriptions": [BILLING | {"topic": "refunds"}]}),
        ("subscriptions.0.topic", {"subscriptions": [{"name": "new", "topic": "nowhere"}]}),
        ("subscriptions.0.paused", {"subscriptions": [BILLING | {"paused": True}]}),
        ("subscriptions.0", {"subscriptions": [BILLING | {"mode": "push"}]}),
        ("kinds.0.name", {"kinds": [{"name": "ordershipped"}]}),
        ("kinds.0.channels.1", {"kinds": [{"name": "A", "channels": ["Sms", "Fax"]}]}),
    ]:
        assert list(await mistakes(notifier, **document)) == [field]
    for field, templates in [
        (".ru.Sms.body", {"ru": {"Sms": {"body": "{% if %}"}}}),
        (".ru.Sms.body", {"ru": {"Sms": {"body": "a\0b"}}}),
        (".ru", {"ru": {}}),
        (".ru", {"ru": {"Sms": hi, "sms": hi}}),
        ("", {"pt-BR": {"Sms": hi}, "pt_br": {"Sms": hi}}),
    ]:
        found = await mistakes(notifier, kinds=[{"name": "A", "templates": templates}])
        assert list(found) == [f"kinds.0.templates{field}"]
    assert await state() == before


async def test_the_servers_own_queues_cannot_be_declared(notifier, state):
    before = await state()
    contacts = {"name": "thebus.contacts", "topic": "pin.identity.users.v1"}
    assert await mistakes(notifier, subscriptions=[contacts])
    assert await mistakes(notifier, subscriptions=[contacts | {"name": "thebus.trigger.A"}])
    assert await mistakes(notifier, topics=[{"name": "thebus.dispatch.Email"}])
    assert await state() == before


async def test_applies_that_race_make_each_thing_once(notifier):
    document = {"topics": [ORDERS], "subscriptions": [BILLING], "kinds": [SHIPPED]}
    answers = await asyncio.gather(*(changes(notifier, **document) for _ in range(4)))
    assert sorted(map(len, answers)) == [0, 0, 0, 4]


async def test_only_an_admin_may_apply(node, connect, notifier):
    reader = connect(node, "rest", (await notifier.issue("read", "pub:*", "sub:*"))["token"])
    with pytest.raises(RefusedError, match="403"):
        await reader.request("POST", "/admin/apply?dryRun=true", json={"topics": [ORDERS]})


@pytest.fixture
async def stranger():
    """A web server that is not TheBus, and notes the tokens that it is sent."""

    async def answer(request):
        server.tokens.append(request.headers.get("Authorization"))
        return web.Response(status=502, text="<h1>Bad gateway</h1>")

    async with RawTestServer(answer, host="127.0.0.1") as server:
        server.tokens, server.url = [], f"http://127.0.0.1:{server.port}"
        yield server


async def test_the_local_token_goes_to_the_local_server_and_nowhere_else(command, stranger):
    with reachable_folder() as data:
        async with serve_process(data=data):
            proxy = {"http_proxy": stranger.url, "no_proxy": "", "NO_PROXY": ""}
            local = await command(EXAMPLE, "--data", data, env=proxy)
            elsewhere = await command(EXAMPLE, data=data, url=stranger.url)
        stopped = await command(EXAMPLE, data=data)
    assert local.stdout.endswith("Made 6 changes.\n")
    assert "needs THEBUS_TOKEN" in elsewhere.stderr
    assert "start `thebus serve`" in stopped.stderr
    assert stranger.tokens == []


async def test_a_wrong_address_is_one_line(command, stranger):
    for url, cause in [(stranger.url, "502"), (f"http://127.0.0.1:{free_port()}", "no answer")]:
        result = await command(EXAMPLE, url=url, token="given", env={"no_proxy": "127.0.0.1"})
        [line] = result.stderr.splitlines()
        assert (result.returncode, cause in line, url in line) == (1, True, True)
    assert stranger.tokens == ["Bearer given"]


def test_yaml_is_read_as_people_mean_it(tmp_path):
    file = tmp_path / "bus.yaml"
    text = """\
quoted: "Order #{{ id }}"
plain: [no, 22:00, 2027-01-31, =, 7, 1.5, true, ~]
404: &base {a: 1, b: 2}
merged: {<<: *base, b: 3}
text: |
  Привет
  мир
"""
    file.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert Document(file).data == {
        "quoted": "Order #{{ id }}",
        "plain": ["no", "22:00", "2027-01-31", "=", 7, 1.5, True, None],
        "404": {"a": 1, "b": 2},
        "merged": {"a": 1, "b": 3},
        "text": "Привет\nмир\n",
    }


def test_a_path_is_placed_through_dotted_keys_and_past_the_files_end(tmp_path):
    file = tmp_path / "bus.yaml"
    file.write_text("filter:\n  payload: 1\n  payload.type:\n    - a\n    - b\n")
    placed = Document(file).mistakes([("filter.payload.type.1.deeper", "no")])
    assert str(placed) == f"{file}:5:7: filter.payload.type.1.deeper: no"


def nested_aliases(form):
    lines = (f"a{n + 1}: &a{n + 1} " + form % ", ".join([f"*a{n}"] * 9) for n in range(12))
    return "\n".join(["a0: &a0 {x: 1}", *lines]).encode()


UNREADABLE = {
    "empty": (b"# nothing yet\n", ": it is empty"),
    "list": (b"- name: orders\n", ":1:1: expected `topics:`"),
    "repeated key": (b"topics: []\nkinds: []\ntopics: []\n", ":3:1: topics is already given"),
    "two documents": (b"topics: []\n---\nkinds: []\n", ":2:1: expected a single document"),
    "tab": (b"topics:\n\t- name: orders\n", ":2:1: "),
    "bare liquid": (b"body: {{ payload.note }}\n", ":1:7: text that starts with {"),
    "bare liquid and more": (b"body: {{ payload.note }}!\n", "needs quotes"),
    "text cut by a hash": (b"body: Order #{{ payload.id }}\n", ":1:7: YAML drops"),
    "no-break space": ("a:\N{NO-BREAK SPACE}1\nb: 2\n".encode(), "line 1 has a no-break space"),
    "infinity": (b"maximum: .inf\n", ":1:10: JSON has no such value"),
    "tag": (b"name: !env NAME\n", ":1:7: JSON has no such value"),
    "windows-1251": ("title: Заказ".encode("cp1251"), "save it as UTF-8"),
    "loop": (b"topics: &a [*a]\n", "an alias holds itself"),
    "alias bomb": (nested_aliases("[%s]"), "too large"),
    "merge bomb": (nested_aliases("{<<: [%s]}"), "too large"),
}


@pytest.mark.parametrize("case", UNREADABLE)
def test_an_unreadable_file_is_explained(tmp_path, case):
    file, (content, expected) = tmp_path / "bus.yaml", UNREADABLE[case]
    file.write_bytes(content)
    result = CliRunner().invoke(app, ["apply", str(file), "--data", str(tmp_path)])
    [line] = result.stderr.splitlines()
    assert (result.exit_code, line.startswith(str(file)), expected in line) == (1, True, True)
