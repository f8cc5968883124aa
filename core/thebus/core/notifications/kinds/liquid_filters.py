"""The filters that we add to Liquid or replace in it, and how a value turns into text."""

import re
from collections.abc import Callable
from datetime import UTC, date, datetime
from decimal import Decimal, InvalidOperation
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import quote
from zoneinfo import ZoneInfo

import msgspec
from babel import Locale, UnknownLocaleError, dates, numbers
from liquid import Undefined
from liquid.filter import sequence_filter

MAX_DIGITS = 24
MAX_DATE_FORMAT = 100
DATE_STYLES = ("short", "medium", "long", "full")

to_json = msgspec.json.Encoder(enc_hook=lambda _: None).encode
# Y and D are left out: YYYY-MM-DD is nearly always a slip, and would give 2027-03-87.
DATE_PATTERN = re.compile(r"('[^']*'|[GyQqMLwdEecaBhHKkmsSzZOvVXx]|[^A-Za-z%'])*")


class RefusalError(Exception):
    """A cause in words that are safe to store and log: they quote no value."""


class Marked(str):
    """Text that knows its escaped form. Filters see the plain one, and so drop the mark."""

    escaped: str


class Reader(NamedTuple):
    """For whom the text is, and how its field escapes a value."""

    locale: str
    time_zone: str
    escape: Callable[[str], str] | None

    def escaped(self, text: str) -> str:
        if isinstance(text, Marked):
            return text.escaped
        return self.escape(text) if self.escape else text


def marked(plain: str, escaped: str) -> Marked:
    text = Marked(plain)
    text.escaped = escaped
    return text


def as_text(value: object) -> str:
    match value:
        case str():
            return value
        case bool() | dict():
            return to_json(value).decode()
        case int() | float():
            return str(value)
        case list() | tuple() | range():
            return "".join(map(as_text, value))
    return ""


def percent_encoded(text: str) -> str:
    return quote(text, safe="", errors="replace")


@lru_cache(1024)
def known_locale(tag: str) -> Locale:
    while tag:
        try:
            return Locale.parse(tag, sep="-")
        except (UnknownLocaleError, ValueError):
            tag = tag.rpartition("-")[0]
    return Locale("en")


def missing(value: object) -> bool:
    return value is None or isinstance(value, Undefined) or value == ""


def as_number(value: object) -> Decimal:
    try:
        number = Decimal(str(value))
    except InvalidOperation:
        raise RefusalError("needs a number") from None
    # "1e999999" is short, but writing it out is not.
    if not number.is_finite() or abs(number.adjusted()) >= MAX_DIGITS:
        raise RefusalError(f"needs a number of at most {MAX_DIGITS} digits")
    return number


def as_moment(value: object) -> date:
    try:
        if isinstance(value, int | float) and not isinstance(value, bool):
            return datetime.fromtimestamp(value, UTC)
        text = as_text(value).strip().upper()
        if len(text) <= len("2027-01-31"):
            return date.fromisoformat(text)
        time = datetime.fromisoformat(text)
        return time.replace(tzinfo=time.tzinfo or UTC)
    except (ValueError, OverflowError, OSError):
        raise RefusalError("needs an ISO 8601 date or time, or Unix seconds") from None


def plural(
    reader: Reader,
    value: object,
    /,
    *,
    other: object,
    zero: object = None,
    one: object = None,
    two: object = None,
    few: object = None,
    many: object = None,
) -> object:
    if missing(value):
        return ""
    forms = {"zero": zero, "one": one, "two": two, "few": few, "many": many}
    word = forms.get(known_locale(reader.locale).plural_form(as_number(value)))
    return other if word is None else word


def local_time(reader: Reader, value: object, /, format: object = "medium") -> str:
    if missing(value):
        return ""
    moment, style, locale = as_moment(value), as_text(format), known_locale(reader.locale)
    if len(style) > MAX_DATE_FORMAT or not (style in DATE_STYLES or DATE_PATTERN.fullmatch(style)):
        raise RefusalError(f"needs {', '.join(DATE_STYLES)} or a short pattern like d MMMM y")
    if not isinstance(moment, datetime):
        # A day with no time is the same day in every zone.
        return dates.format_date(moment, style, locale)
    return dates.format_datetime(moment, style, ZoneInfo(reader.time_zone), locale)


def currency(reader: Reader, value: object, /, code: object) -> str:
    if missing(value):
        return ""
    name = as_text(code).upper()
    if not re.fullmatch("[A-Z]{3}", name):
        raise RefusalError("needs a currency code like RUB")
    return numbers.format_currency(as_number(value), name, locale=known_locale(reader.locale))


def decimal(reader: Reader, value: object, /, places: object = None) -> str:
    if missing(value):
        return ""
    number, locale = as_number(value), known_locale(reader.locale)
    if places is None:
        return numbers.format_decimal(number, locale=locale, decimal_quantization=False)
    if not isinstance(places, int) or not 0 <= places <= 10:
        raise RefusalError("needs 0 to 10 decimal places")
    whole = locale.decimal_formats[None].pattern.partition(".")[0]
    return numbers.format_decimal(number, f"{whole}.{'0' * places}".rstrip("."), locale)


def newline_to_br(reader: Reader, value: object, /) -> str:
    text = as_text(value)
    if reader.escape in (None, percent_encoded):
        return text
    return marked(text, reader.escaped(text).replace("\r\n", "\n").replace("\n", "<br />\n"))


def url_encode(value: object, /) -> str:
    text = percent_encoded(as_text(value))
    return marked(text, text)


def escape(value: object, /) -> object:
    """Each field escapes for itself, and authors who write this by habit must not get it twice."""
    return value


@sequence_filter
def join(items: list[object], /, separator: object = " ") -> str:
    return as_text(separator).join(map(as_text, items))


@sequence_filter
def uniq(items: list[Any], /, key: str | None = None) -> list[object]:
    """Liquid's own compares every pair."""
    firsts: dict[bytes, object] = {}
    for item in items:
        firsts.setdefault(to_json(item if key is None else item.get(key)), item)
    return list(firsts.values())


PLAIN: dict[str, Callable[..., object]] = {
    "escape": escape,
    "join": join,
    "uniq": uniq,
    "url_encode": url_encode,
}
FOR_READER: dict[str, Callable[..., object]] = {
    "currency": currency,
    "datetime": local_time,
    "decimal": decimal,
    "newline_to_br": newline_to_br,
    "plural": plural,
}
