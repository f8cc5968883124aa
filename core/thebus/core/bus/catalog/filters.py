"""Decides whether a subscription wants a message."""

from collections.abc import Hashable, Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Annotated, Any

import msgspec
from pydantic import AfterValidator

MAX_FILTER_BYTES = 64 * 1024
MISSING = object()

Path = tuple[str, ...]

decode_exactly = msgspec.json.Decoder(float_hook=Decimal).decode
decode_level = msgspec.json.Decoder(dict[str, msgspec.Raw] | list[msgspec.Raw]).decode


def comparable(value: Any) -> Hashable:
    """A JSON value in a form whose equality is jsonb's: 12 is 12.0, but true is not 1."""
    match value:
        case bool():
            return bool, value
        case float():
            return Decimal(repr(value))
        case list():
            return list, tuple(map(comparable, value))
        case dict():
            return frozenset((key, comparable(item)) for key, item in value.items())
    scalar: Hashable = value
    return scalar


class Subject:
    """A message as filters see it. Only what they name is decoded, and only once."""

    def __init__(self, headers: Mapping[str, str], payload: bytes) -> None:
        self._headers = headers
        self._payload = payload
        self._levels: dict[Path, Any] = {}

    def value(self, path: Path) -> Any:
        if path[0] == "headers":
            return self._headers.get(path[1], MISSING)
        # A number too vast to decode equals nothing that a filter can hold.
        with suppress(LookupError, msgspec.ValidationError, ArithmeticError):
            return decode_exactly(self._text(path))
        return MISSING

    def _text(self, path: Path) -> Any:
        if len(path) == 1:
            return self._payload
        parent, step = path[:-1], path[-1]
        if parent not in self._levels:
            level = decode_level(self._text(parent))
            if isinstance(level, list):
                level = {str(index): item for index, item in enumerate(level)}
            self._levels[parent] = level
        return self._levels[parent][step]


class Filter:
    def __init__(self, conditions: Mapping[str, Any]) -> None:
        self._conditions = [
            (parse_path(path), choices(path, wanted)) for path, wanted in conditions.items()
        ]

    def accepts(self, subject: Subject) -> bool:
        return all(comparable(subject.value(path)) in wanted for path, wanted in self._conditions)


def parse_path(text: str) -> Path:
    root, _, rest = text.partition(".")
    if root == "headers" and rest:
        return root, rest.lower()
    steps = rest.split(".")
    if root == "payload" and all(steps) and len(steps) <= 127:
        return root, *steps
    raise ValueError(f"{text!r} is not a path like headers.region or payload.order.type")


def choices(path: str, wanted: Any) -> frozenset[Hashable]:
    if wanted == []:
        raise ValueError(f"{path} has an empty array, which would match nothing")
    return frozenset(map(comparable, wanted if isinstance(wanted, list) else [wanted]))


def check_filter(conditions: dict[str, Any]) -> dict[str, Any]:
    if len(msgspec.json.encode(conditions)) > MAX_FILTER_BYTES:
        raise ValueError("a filter may have up to 64 KiB")
    Filter(conditions)
    return conditions


Conditions = Annotated[dict[str, Any], AfterValidator(check_filter)]
