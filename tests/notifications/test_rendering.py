"""Templates on their own: N7, N8 and N9 as far as rendering goes."""

import tracemalloc

import pytest
from pydantic import ValidationError

from thebus.core.notifications.kinds.rendering import Body, Compiled, TemplateError, problems

ANNA = {"id": "7", "name": "Анна", "locale": "ru", "timeZone": None, "tenantId": None}
HOSTILE = "<script>\"a\" & 'b'</script> {{ 7 | times: 7 }} *bold* [x](y)\r\nBcc: eve@example.com"
SCHEMA = {
    "properties": {
        "id": {"type": "integer"},
        "note": True,
        "extra": {"properties": {}, "additionalProperties": {"type": "object"}},
        "lines": {"items": {"properties": {"sku": {}, "part": {"properties": {"sku": {}}}}}},
    }
}


def render(source, field="body", locale="ru", zone="UTC", **payload):
    body = Body(**{"body": "", field: source})
    return getattr(Compiled(body).render(payload, ANNA, locale, zone), field)


def spaced(text):
    """CLDR has several kinds of space."""
    return " ".join(text.split())


def test_fields_render_apart_and_absent_ones_stay_none():
    body = Body(subject="{% assign x = 1 %}№{{ payload.id }}", body="{{ recipient.name }}{{ x }}")
    assert Compiled(body).render({"id": 7}, ANNA, "ru", "UTC") == ("№7", "Анна", None, None)


@pytest.mark.parametrize("value", ["payload.absent", "payload.absent.deeper[0]", "payload.unset"])
@pytest.mark.parametrize(
    "source",
    [
        "{{ X }}",
        "{{ X | upcase }}",
        "{{ '' | append: X }}",
        "{{ X | join }}",
        "{{ X | datetime }}",
        "{{ X | decimal }}",
        "{{ X | currency: 'RUB' }}",
        "{{ X | plural: other: 'x' }}",
        "{% for each in X %}x{% endfor %}",
    ],
)
def test_a_missing_value_renders_empty(source, value):
    assert render(source.replace("X", value), unset=None) == ""


def test_values_read_as_json_not_as_python():
    source = "{{ payload.yes }} {{ payload.map }} {{ payload.list | uniq | join: ',' }}"
    text = render(source, yes=True, map={"a": None}, list=[1, None, 1, False])
    assert text == 'true {"a":null} 1,,false'


def test_n7_plain_text_keeps_a_value_as_it_is():
    assert render("{{ payload.note }}", note=HOSTILE) == HOSTILE
    assert render("{{ payload.note | escape | newline_to_br }}", note=HOSTILE) == HOSTILE


def test_n7_a_subject_is_one_bounded_line():
    note = "a\r\nBcc: b\x00c\x1bd\x85e\u2028f\n"
    assert render("{{ payload.note }}\n!", "subject", note=note) == "a Bcc: b c d e f !"
    assert render("{{ payload.note }}", "subject", note="я" * 5000) == "я" * 999 + "…"


@pytest.mark.parametrize(
    "source",
    [
        "{{ payload.note }}",
        "{% echo payload.note %}",
        "{% liquid echo payload.note %}",
        "{% cycle payload.note, 'b' %}",
        "{{ payload }}",
        "{{ payload.note | split: ' ' | join: '<br>' }}",
        "{{ '' | append: payload.note }}",
        "{{ payload.note | url_encode | url_decode }}",
        "{{ 1 | plural: other: payload.note }}",
        "{% capture x %}{{ payload.note }}{% endcapture %}{{ x }}",
        "{% capture x %} {{ payload.note }}{% endcapture %}{{ x | replace: '&lt;', '<' }}",
        "{% capture x %} {{ payload.note }}{% endcapture %}{{ x | default: 1 }}",
    ],
)
def test_n7_html_escapes_a_value_whichever_way_it_comes(source):
    html = render(source, "html", note=HOSTILE)
    assert "&lt;script&gt;" in html
    assert "7 | times: 7" in html.replace("&lt;br&gt;", " ")
    assert not set(html) & set("<>\"'")


def test_html_keeps_the_authors_markup_and_escapes_once():
    source = "{% capture x %}<b>{{ payload.a | escape }}</b>{% endcapture %}<p>{{ x }}</p>"
    assert render(source, "html", a="A&B") == "<p><b>A&amp;B</b></p>"
    assert render("{{ payload.a | newline_to_br }}", "html", a="<\r\n>") == "&lt;<br />\n&gt;"


@pytest.mark.parametrize(
    ("source", "value", "url"),
    [
        ("/o/{{ payload.v }}?a=1", "a/b?c=d&я #", "/o/a%2Fb%3Fc%3Dd%26%D1%8F%20%23?a=1"),
        ("/?q={{ payload.v | url_encode }}", "a b", "/?q=a%20b"),
        ("{% capture u %}/o/{{ payload.v }}{% endcapture %}{{ u }}", "a/b", "/o/a%2Fb"),
        ("{{ payload.v }}\n", "https://shop.example/a?b=%20", "https://shop.example/a?b=%20"),
        ("{% if payload.v %}\n {{ payload.v }}\n{% else %}/{% endif %}", "/a/b", "/a/b"),
        ("{{ payload.v }}", '/\\other.example/"a"\n<', "/%5Cother.example/%22a%22%0A%3C"),
        ("{{ payload.v }}", None, None),
    ],
)
def test_a_url_encodes_values_unless_one_is_all_of_it(source, value, url):
    assert render(source, "url", v=value) == url


@pytest.mark.parametrize(
    "value",
    ["javascript:alert(1)", " JavaScript:1", "java\tscript:1", "data:,x", "//a.example", "http:x"],
)
def test_a_url_is_http_or_relative(value):
    with pytest.raises(TemplateError, match=r"^url: .*http, https or relative"):
        render("{{ payload.v }}", "url", v=value)


def test_an_empty_value_cannot_turn_a_path_into_a_host():
    with pytest.raises(TemplateError, match=r"^url: "):
        render("/{{ payload.a }}/{{ payload.b }}", "url", b="other.example")


@pytest.mark.parametrize("field", ["subject", "body", "html", "url"])
@pytest.mark.parametrize("source", ["{{ payload.v }}", "a{{ payload.v }}{{ '%00' | url_decode }}"])
def test_what_comes_out_can_be_stored(field, source):
    text = render(source, field, v="a\0b\ud800")
    assert type(text) is str
    assert b"\0" not in text.encode()


def repeated(step, start="payload.text"):
    return f"{{% assign x = {start} %}}{{% for i in (1..99) %}}{step}{{% endfor %}}"


RUNAWAYS = {
    "loop": "{% for i in (1..1000000000) %}{% endfor %}",
    "reversed": "{% for i in (1..1000000000) reversed %}{% endfor %}",
    "offset": "{% for i in (1..1000000000) offset: 999999999 %}{% endfor %}",
    "nested": "{% for i in payload.list %}" * 3 + "{% endfor %}" * 3,
    "in a row": "{% for i in payload.list %}{% endfor %}" * 200,
    "when": "{% case 1 %}{% when 1,1,1,1,1,1,1,1,1,1 %}" * 9 + "{% endcase %}" * 9,
    "search": "{% if (1..1000000000) contains 'a' %}{% endif %}",
    "range": "{{ (1..1000000000) | join }}",
    "output": repeated("{{ x }}"),
    "append": repeated("{% assign x = x | append: x %}"),
    "capture": repeated("{% capture x %}{{ x }}{{ x }}{% endcapture %}"),
    "concat": repeated("{% assign x = x | concat: x %}", "payload.list"),
    "times": repeated("{% assign x = x | times: x %}", "9"),
    "replace": "{{ payload.text | replace: '', payload.text | size }}",
    "join": "{{ payload.list | join: payload.text | size }}",
    "exponent": "{{ '1e999999' | decimal }}",
    "dates": "{% for i in payload.list %}{{ i | datetime: 'full' }}{% endfor %}",
}


@pytest.mark.parametrize("name", RUNAWAYS)
def test_n8_a_runaway_template_is_stopped_in_little_memory(name):
    render("{{ 1 | datetime: 'full' }}")  # loads the locale
    tracemalloc.start()
    try:
        with pytest.raises(TemplateError, match=r"^body: .*(too much work|256 KiB|24 digits)"):
            render(RUNAWAYS[name], text="a" * 10_000, list=list(range(1000)))
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()


def test_a_long_order_and_a_cut_of_a_large_value_fit_the_limits():
    row = "<tr><td>{{ l.name }}</td><td>{{ l.n }}</td><td>{{ l.sum | currency: 'RUB' }}</td></tr>"
    source = f"{{% for l in payload.lines %}}{row}{{% endfor %}}"
    lines = [{"name": "Чайник со свистком", "n": 2, "sum": 1990.5}] * 300
    assert render(source, "html", lines=lines).count("<tr>") == 300
    assert render("{{ payload.v | truncate: 5 }}", v="a" * 1_000_000) == "aa..."


def test_output_is_limited_in_bytes():
    assert len(render("{{ payload.v }}", v="я" * 131_072)) == 131_072
    with pytest.raises(TemplateError, match="256 KiB"):
        render("{{ payload.v }}!", v="я" * 131_072)


@pytest.mark.parametrize(
    "source",
    [
        "{{ payload.__class__ }}{{ payload.keys }}{{ payload.v.upper }}{{ payload['__doc__'] }}",
        "{{ recipient.name.__class__.__mro__ }}",
        "{{ payload | map: '__class__' }}",
        "{% for i in (1..1) %}{{ forloop.it }}{{ forloop.__class__ }}{{ forloop }}{% endfor %}",
        "{{ now }}{{ today }}",
    ],
)
def test_n8_python_is_out_of_reach(source):
    assert render(source, v="a") == ""


@pytest.mark.parametrize(
    ("count", "word"),
    [(1, "заказ"), (2, "заказа"), (5, "заказов"), (11, "заказов"), ("21", "заказ"), (1.5, "иначе")],
)
def test_n9_russian_plurals(count, word):
    source = (
        '{{ payload.n | plural: one: "заказ", few: "заказа", many: "заказов", other: "иначе" }}'
    )
    assert render(source, n=count) == word


@pytest.mark.parametrize(
    ("at", "zone", "text"),
    [
        ("2027-03-27T22:30:00Z", "Asia/Vladivostok", "28 марта 08:30"),
        ("2027-03-28T00:59:00Z", "Europe/Berlin", "28 марта 01:59"),
        ("2027-03-28T04:00:00+03:00", "Europe/Berlin", "28 марта 03:00"),
        ("2027-03-28T01:00:00", "Europe/Moscow", "28 марта 04:00"),
        (0, "Europe/Moscow", "1 января 03:00"),
    ],
)
def test_n9_times_are_in_the_recipients_zone(at, zone, text):
    assert render("{{ payload.at | datetime: format: 'd MMMM HH:mm' }}", zone=zone, at=at) == text


def test_a_day_is_the_same_in_every_zone():
    text = render("{{ '2027-03-28' | datetime: 'long' }}", locale="en", zone="Pacific/Honolulu")
    assert text == "March 28, 2027"


@pytest.mark.parametrize(
    ("locale", "text"),
    [
        ("ru", "1 234,50 € 1 234,5 1 234,50"),
        ("pt-BR", "€ 1.234,50 1.234,5 1.234,50"),
        ("de-ZZ-x-shop", "1.234,50 € 1.234,5 1.234,50"),
        ("qqq", "€1,234.50 1,234.5 1,234.50"),
    ],
)
def test_money_and_numbers_follow_the_locale(locale, text):
    source = "{{ 1234.5 | currency: 'EUR' }} {{ '1234.5' | decimal }} {{ 1234.5 | decimal: 2 }}"
    assert spaced(render(source, locale=locale)) == text


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("{{ payload.v | datetime }}", "datetime needs an ISO 8601"),
        ("{{ payload.v | currency: 'RUB' }}", "currency needs a number"),
        ("{{ 1 | currency: payload.v }}", "currency needs a currency code"),
        ("{{ 1 | datetime: '%Y' }}", "datetime needs short"),
        ("{{ 1 | divided_by: payload.v }}", "divided_by cannot use"),
        ("\n{% if payload.v > 1 %}{% endif %}", "(line 2)"),
        ("{% if %}", "line 1"),
        ("{{ payload.v | safe }}", "no filter safe"),
    ],
)
def test_an_error_names_the_field_and_cause_but_no_value(source, cause):
    with pytest.raises(TemplateError) as caught:
        render(source, "html", v="secret")
    assert str(caught.value).startswith("html: ")
    assert cause in str(caught.value)
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize(
    ("source", "uses"),
    [
        ("recipient {{ payload.recipient }}", False),
        ("{{ recipient.name }}", True),
        ("{{ ['recipient'].name }}", True),
        ("{{ [payload.who].name }}", True),
        ("{{ payload[recipient.id] }}", True),
        ("{{ 1 | plural: other: recipient.name }}", True),
        ("{% if false %}{% assign recipient = 1 %}{% endif %}{{ recipient }}", True),
        ("{% if false %}{% elsif recipient.name %}a{% endif %}", True),
        ("{% unless true %}{% else %}{% cycle recipient.id %}{% endunless %}", True),
        ("{% case 1 %}{% when recipient.id %}a{% endcase %}", True),
        ("{% for i in (1..recipient.name.size) %}a{% endfor %}", True),
        ("{% with r: recipient %}{{ r.name }}{% endwith %}", True),
    ],
)
def test_it_knows_whether_the_recipient_matters(source, uses):
    assert Compiled(Body(body="", url=source)).uses_recipient is uses


@pytest.mark.parametrize(
    "source",
    [
        "{{ payload.id }} {{ payload.note }} {{ payload.extra.a.b }} {{ recipient.timeZone }}",
        "{{ payload.lines.size }} {{ payload.lines.first.sku }} {{ payload.lines[0].part.sku }}",
        "{% for l in payload.lines %}{{ l.sku }}{{ forloop.index }}{% break %}{% endfor %}",
        "{% assign a = payload.lines | first %}{{ a.sku }}{% capture b %}{% endcapture %}{{ b }}",
        "{% raw %}{{ nothing }}{% endraw %}{% comment %}{{ nothing }}{% endcomment %}{% # a %}",
    ],
)
def test_a_sound_template_has_no_problems(source):
    assert problems(Body(body=source), SCHEMA) == []


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("{{ payload.idd }}{{ payload.idd }}", "payload.idd is not in the kind's schema"),
        ("{% for l in payload.lines %}{{ l.skew }}{% endfor %}", "l.skew is not in"),
        ("{{ recipient.email }}", "recipient.email is unknown"),
        ("{{ recipient.name.__class__ }}", "is unknown"),
        ("{{ id }}", "no variable id"),
        ("{{ 1 | safe }}", "no filter safe"),
        ("{{ 1 | t }}", "no filter t"),
        ("{{ 1 | date: '%Y' }}", "use datetime"),
        ("{{ 1 | plural: one: 'a' }}", "'other'"),
        ("{{ 1 | currency }}", "'code'"),
        ("\n{% include 'a' %}", "'include' (line 2)"),
        ("{% render 'a' %}", "'render'"),
        ("{% macro a %}{% endmacro %}", "'macro'"),
        ("{% break %}", "outside any loop"),
        ("{% if payload.id %}", "endif"),
        ("{{ payload.id", "has no }}"),
        ("{% raw %}", "has no endraw"),
        pytest.param("{{ 1 }}" * 2001, "over 2000", id="many tags"),
    ],
)
def test_a_problem_is_named_with_its_field(source, cause):
    [(field, found)] = problems(Body(body="", html=source), SCHEMA)
    assert field == "html"
    assert cause in found


def test_a_schema_that_lists_no_properties_allows_any():
    assert problems(Body(body="{{ payload.a.b }}"), {"type": "object"}) == []


@pytest.mark.parametrize(
    "fields", [{"body": "a\0"}, {"body": "a" * 70_000}, {"body": "", "title": ""}, {"subject": ""}]
)
def test_a_bad_body_is_refused(fields):
    with pytest.raises(ValidationError):
        Body(**fields)
