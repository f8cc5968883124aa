"""Finds the running server that a client command means, and calls it."""

import json
import os
from pathlib import Path
from typing import Any

import httpx

from thebus.server.settings import Settings

TIMEOUT = httpx.Timeout(120, connect=10)


class CommandError(Exception):
    """The command cannot go on, for a reason that the operator can mend."""


class RefusedError(CommandError):
    def __init__(self, message: str, causes: list[tuple[str, str]]) -> None:
        super().__init__(message)
        self.causes = causes


class Remote:
    """THEBUS_URL with THEBUS_TOKEN, or else the server of the local data folder."""

    def __init__(self, data: Path | None) -> None:
        url, token = os.environ.get("THEBUS_URL"), os.environ.get("THEBUS_TOKEN")
        if url and data:
            raise CommandError("THEBUS_URL and --data each name a server; leave one out")
        if url and not token:
            raise CommandError("THEBUS_URL needs THEBUS_TOKEN; `thebus token me admin` makes one")
        self._local = not url
        self._url = (url or local(data, "server.url")).strip().rstrip("/")
        self._token = (token or local(data, "admin.token")).strip()
        if not self._url.lower().startswith(("http://", "https://")):
            raise CommandError("THEBUS_URL must look like http://127.0.0.1:8080")
        # The HTTP library would quote a bad header, token and all.
        if not (self._token.isascii() and self._token.isprintable()):
            raise CommandError("THEBUS_TOKEN holds something besides a token")

    def post(self, path: str, body: object, **query: str | bool) -> Any:
        try:
            response = httpx.post(
                f"{self._url}/thebus/api/v1{path}",
                params=query,
                content=json.dumps(body),
                headers={
                    "Authorization": f"Bearer {self._token}",
                    "Content-Type": "application/json",
                },
                timeout=TIMEOUT,
                trust_env=not self._local,  # no proxy may see the local admin token
            )
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise CommandError(f"no answer from {self._url}: {error}") from None
        try:
            answer = response.json()
            if response.is_success:
                return answer
            causes = [(d.get("field", ""), d["cause"]) for d in answer.get("details") or ()]
            raise RefusedError(answer["message"], causes)
        except (ValueError, KeyError, TypeError, AttributeError):
            status = f"{response.status_code} {response.reason_phrase}"
            raise CommandError(f"{self._url} answered {status}, but not as TheBus does") from None


def local(data: Path | None, name: str) -> str:
    folder = (Settings(data=data) if data else Settings()).data_folder
    try:
        return (folder / name).read_text()
    except FileNotFoundError:
        raise CommandError(
            f"there is no {name} in {folder}; start `thebus serve`, name its folder with --data, "
            "or set THEBUS_URL and THEBUS_TOKEN"
        ) from None
