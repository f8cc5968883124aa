"""The real `thebus serve` in a folder of its own, and what its processes use."""

import asyncio
import gc
import re
import sys
import time
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path

import asyncpg
import psutil

from tests.support.servers import THEBUS, environment, free_port, reachable_folder
from thebus.server.postgres import is_alive, url_of

HOST = "127.0.0.1"
START_SECONDS = 300  # the first start fetches PostgreSQL


class Server:
    """Keeps its ports, so that clients find it again after a restart."""

    def __init__(self, *options, **settings):
        http_port, grpc_port = free_port(), free_port()
        self.http = f"http://{HOST}:{http_port}"
        self.grpc = f"{HOST}:{grpc_port}"
        self._command = [THEBUS, "serve", *options]
        self._environment = environment(http_port=http_port, grpc_port=grpc_port, **settings)
        self.process = None

    async def start(self):
        self.process = await asyncio.create_subprocess_exec(
            *self._command, env=self._environment, stdout=asyncio.subprocess.PIPE
        )
        await asyncio.wait_for(self.process.stdout.readuntil(b"is serving"), START_SECONDS)

    def family(self):
        supervisor = psutil.Process(self.process.pid)
        return [supervisor, *supervisor.children(recursive=True)]

    async def kill(self):
        """SIGKILL for all of it, parents first so that none restarts a child. Returns how many."""
        family = self.family()
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        await self.process.wait()
        async with asyncio.timeout(30):
            while any(map(is_alive, family)):
                await asyncio.sleep(0.01)
        return len(family)


class Stand:
    def __init__(self, folder, server):
        self.folder = folder
        self.server = server
        self.servers = [server]
        self.peers = []
        self.token = (folder / "admin.token").read_text().strip()
        self.database_url = url_of(folder / "postgres")

    @asynccontextmanager
    async def second_server(self):
        async with running(Server(database_url=self.database_url)) as server:
            self.servers.append(server)
            try:
                yield server
            finally:
                self.servers.remove(server)

    @asynccontextmanager
    async def held_snapshot(self):
        """Like a long report: vacuum can remove nothing that dies meanwhile."""
        connection = await asyncpg.connect(self.database_url)
        try:
            await connection.execute("begin isolation level repeatable read")
            await connection.execute("select count(*) from pg_class")
            yield
        finally:
            await connection.close()

    @contextmanager
    def metered(self):
        """Yields a dict that afterwards holds the wall and CPU seconds of the block."""
        gc.collect()
        gc.freeze()  # or the client would keep walking the prepared messages
        used, before, start = {}, self._cpu_seconds(), time.perf_counter()
        try:
            yield used
        finally:
            gc.unfreeze()
        used["wall"] = time.perf_counter() - start
        used |= {part: seconds - before[part] for part, seconds in self._cpu_seconds().items()}

    def peak_megabytes(self):
        peaks = {}
        for process in self._processes(postgres=False):
            role = role_of(process)
            peaks[role] = max(peaks.get(role, 0), peak_bytes(process) / 1e6)
        return peaks

    def _processes(self, postgres):
        for server in self.servers:
            for process in server.family():
                with suppress(psutil.NoSuchProcess):
                    if (process.name() == "postgres") == postgres:
                        yield process

    def _cpu_seconds(self):
        return {
            "client": cpu_seconds([psutil.Process()]),
            "server": cpu_seconds([*self._processes(postgres=False), *self.peers]),
            "postgres": cpu_seconds(self._processes(postgres=True)),
        }


def cpu_seconds(processes):
    """Children that have ended count too: wrk, and PostgreSQL's short-lived backends."""
    total = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            used = process.cpu_times()
            total += used.user + used.system + used.children_user + used.children_system
    return total


def role_of(process):
    command = " ".join(process.cmdline())
    if "resource_tracker" in command:
        return "tracker"
    return "worker" if "spawn_main" in command else "supervisor"


def peak_bytes(process):
    if sys.platform != "linux":
        return process.memory_info().rss  # no peak is kept there
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s+(\d+)", status)[1]) * 1024


async def stop(process):
    if process:
        with suppress(ProcessLookupError):
            process.terminate()
        await process.wait()


@asynccontextmanager
async def running(server):
    try:
        await server.start()
        yield server
    finally:
        await stop(server.process)


@asynccontextmanager
async def fresh_stand():
    with reachable_folder() as folder:
        async with running(Server("--data", str(folder))) as server:
            yield Stand(folder, server)
