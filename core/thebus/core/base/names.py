"""Names of topics, subscriptions and services."""

import unicodedata
from functools import lru_cache
from typing import Annotated

from pydantic import AfterValidator

MAX_NAME = 200
RESERVED = "thebus."
IDENTITY_TOPIC = "pin.identity.users.v1"
OUTCOMES_TOPIC = "pin.notifications.dispatched.v1"
BUILT_IN_TOPICS = (IDENTITY_TOPIC, OUTCOMES_TOPIC)
RULE = f"1 to {MAX_NAME} letters, digits, '.', '_' or '-'"


def is_name(text: str) -> bool:
    # Clients would fold "." and ".." out of a URL.
    return len(text) <= MAX_NAME and text not in ("", ".", "..") and _well_spelled(text)


@lru_cache(4096)
def _well_spelled(text: str) -> bool:
    # Many scripts write their vowels as combining marks.
    return all(c.isalnum() or c in "._-" or unicodedata.category(c) in ("Mn", "Mc") for c in text)


def check_name(text: str) -> str:
    if not is_name(text):
        raise ValueError(f"{text!r} is not a name: use {RULE}")
    if text.startswith(RESERVED):
        raise ValueError(f"names that start with {RESERVED!r} are reserved")
    return text


Name = Annotated[str, AfterValidator(check_name)]
