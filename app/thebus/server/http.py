"""Where we differ from uvicorn's defaults."""

from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_HEAD_BYTES = 128 * 1024


class HttpServer(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # they are ours


class BoundedProtocol(HttpToolsProtocol):
    """uvicorn would buffer endless headers, and before any token is checked."""

    _bytes_before_body = 0

    def data_received(self, data: bytes) -> None:
        self._bytes_before_body += len(data)
        super().data_received(data)
        if self._bytes_before_body > MAX_HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response("the URL and headers are over the limit of 128 KiB")

    def on_body(self, body: bytes) -> None:
        self._bytes_before_body = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._bytes_before_body = 0
        super().on_message_complete()
