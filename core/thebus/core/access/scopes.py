"""Scopes, and the caller who holds them."""

import math
from dataclasses import dataclass
from typing import Annotated

from pydantic import AfterValidator

from thebus.core.base.errors import ForbiddenError, NotFoundError
from thebus.core.base.names import RESERVED, is_name

ADMIN = "admin"
READ = "read"
METRICS = "metrics"
PLAIN = (ADMIN, READ, METRICS, "notifications.enqueue", "notifications.recipients")


def check_scope(scope: str) -> str:
    verb, _, pattern = scope.partition(":")
    named = is_name(f"{pattern[:-1]}x" if pattern.endswith("*") else pattern)
    if scope not in PLAIN and not (verb in ("pub", "sub") and named):
        raise ValueError(
            f"{scope!r} is not a scope: use pub:TOPIC or sub:SUBSCRIPTION, "
            f"with * only at the end, or one of {', '.join(PLAIN)}"
        )
    return scope


Scope = Annotated[str, AfterValidator(check_scope)]


@dataclass(frozen=True, slots=True)
class Caller:
    service: str
    scopes: frozenset[str]
    jti: str = ""
    expires_at: float = math.inf

    def has(self, *wanted: str) -> bool:
        """Whether the caller holds any one of these scopes."""
        if ADMIN in self.scopes or not self.scopes.isdisjoint(wanted):
            return True
        prefixes = tuple(scope[:-1] for scope in self.scopes if scope.endswith("*"))
        return any(scope.startswith(prefixes) for scope in wanted)

    def require(self, *wanted: str) -> None:
        if not self.has(*wanted):
            raise ForbiddenError(
                f"the token of {self.service} needs the scope {' or '.join(wanted)}"
            )

    def require_on_topic(self, name: str, *wanted: str) -> None:
        self._require_on("topic", name, wanted)

    def require_on_subscription(self, name: str, *wanted: str) -> None:
        self._require_on("subscription", name, wanted)

    def _require_on(self, kind: str, name: str, wanted: tuple[str, ...]) -> None:
        self.require(*wanted)
        if not is_name(name):
            raise NotFoundError(f"there is no {kind} {name!r}")
        if name.startswith(RESERVED):
            raise ForbiddenError(f"the {kind} {name} is the bus's own")
