"""The words that all of this package shares. Each is read in any letter case."""

import re
from functools import lru_cache
from typing import Annotated, Any, Literal, get_args
from uuid import UUID
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, BeforeValidator, Field

ChannelName = Literal["InApp", "Email", "Sms", "Push", "Telegram"]
UrgencyName = Literal["Low", "Normal", "High", "Critical"]
Status = Literal["Pending", "Sent", "Failed", "Cancelled", "Expired"]

CHANNELS: tuple[ChannelName, ...] = get_args(ChannelName)
URGENCIES: tuple[UrgencyName, ...] = get_args(UrgencyName)

LANGUAGE_TAG = re.compile(r"[a-z]{2,3}(-[a-z0-9]{1,8}){0,8}")


def any_case(words: Any) -> BeforeValidator:
    spellings = {word.lower(): word for word in get_args(words)}
    return BeforeValidator(lambda w: spellings.get(w.lower(), w) if isinstance(w, str) else w)


def check_guid(guid: UUID) -> UUID:
    if not guid.int:
        raise ValueError("it must not be the nil GUID")
    return guid


def check_locale(text: str) -> str:
    """A BCP 47 tag in its usual case, so that `pt_br` is `pt-BR`."""
    tag = text.strip().lower().replace("_", "-")
    if not LANGUAGE_TAG.fullmatch(tag):
        raise ValueError(f"{text!r} is not a language tag like ru or pt-BR")
    language, *rest = tag.split("-")
    cased = (
        part.upper() if len(part) == 2 else part.title() if len(part) == 4 else part
        for part in rest
    )
    return "-".join([language, *cased])


@lru_cache(1)
def zone_names() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones() - {"localtime"}}


def check_zone(text: str) -> str:
    name = zone_names().get(text.strip().lower())
    if name is None:
        raise ValueError(f"{text!r} is not an IANA time zone like Europe/Berlin")
    return ZoneInfo(name).key


Channel = Annotated[ChannelName, any_case(ChannelName)]
Urgency = Annotated[UrgencyName, any_case(UrgencyName)]
Guid = Annotated[UUID, Field(strict=False), AfterValidator(check_guid)]
Locale = Annotated[str, AfterValidator(check_locale)]
Zone = Annotated[str, AfterValidator(check_zone)]
