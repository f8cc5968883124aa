"""A loopback TCP port in front of the test PostgreSQL's socket, whose links can be broken."""

import asyncio
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from urllib.parse import parse_qs, urlsplit


@dataclass
class Link:
    writers: tuple
    listens: bool = False
    silent: bool = False
    """Swallows all bytes and closes nothing, as a firewall that forgot the connection does."""


class DatabaseProxy:
    def __init__(self, socket_path):
        self.url = None
        self._socket_path = socket_path
        self._links = []
        self._refusing = False

    def listeners(self):
        """The working connections that have sent a LISTEN."""
        return [link for link in self._links if link.listens and not link.silent]

    def cut(self):
        """Drop every connection, and new ones until `mend`."""
        self._refusing = True
        for link in self._links:
            for writer in link.writers:
                writer.close()

    def mend(self):
        self._refusing = False

    async def serve(self, from_client, to_client):
        from_server, to_server = await asyncio.open_unix_connection(self._socket_path)
        link = Link((to_client, to_server))
        self._links.append(link)
        if self._refusing:
            self.cut()
        await asyncio.gather(
            relay(link, from_client, to_server), relay(link, from_server, to_client)
        )
        self._links.remove(link)


async def relay(link, reader, writer):
    with suppress(OSError):
        while (data := await reader.read(2**16)) and not writer.is_closing():
            if not link.silent:
                link.listens |= b"LISTEN " in data
                writer.write(data)
                await writer.drain()
    if not link.silent:
        writer.close()


@asynccontextmanager
async def database_proxy(database_url):
    url = urlsplit(database_url)
    query = parse_qs(url.query)
    proxy = DatabaseProxy(f"{query['host'][0]}/.s.PGSQL.{query['port'][0]}")
    server = await asyncio.start_server(proxy.serve, "127.0.0.1", 0)
    port = server.sockets[0].getsockname()[1]
    proxy.url = f"postgresql://{url.username}@127.0.0.1:{port}{url.path}?sslmode=disable"
    try:
        yield proxy
    finally:
        server.close()
        proxy.cut()
        await server.wait_closed()
