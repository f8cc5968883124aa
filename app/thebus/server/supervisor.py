"""The parent process: starts the database and the workers, and restarts whichever dies."""

import asyncio
import ipaddress
import logging
import multiprocessing
import signal
import socket
import time
from collections.abc import Callable
from contextlib import ExitStack
from multiprocessing.connection import Connection

from thebus.core.migrations.apply import migrate
from thebus.server.logs import start_logging
from thebus.server.options import options_of
from thebus.server.settings import Settings, StartError
from thebus.server.storage import embedded, prepare_embedded

log = logging.getLogger(__name__)

STOP_SECONDS = 9


def run_worker(settings: Settings, url: str, http: socket.socket, ready: Connection) -> None:
    from thebus.server.worker import work  # the parent has no need of the transports

    work(settings, url, http, ready)


class Worker:
    def __init__(self, settings: Settings, url: str, http: socket.socket) -> None:
        # gRPC does not survive a fork.
        spawn = multiprocessing.get_context("spawn")
        self._ready, theirs = spawn.Pipe(duplex=False)
        self.process = spawn.Process(target=run_worker, args=(settings, url, http, theirs))
        self.process.start()
        theirs.close()

    def wait_until_ready(self) -> None:
        try:
            self._ready.recv()
        except EOFError:
            raise StartError("a worker failed to start; the cause is above") from None


def stop(workers: list[Worker]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)  # a second Ctrl-C must not skip the database's stop
    deadline = time.monotonic() + STOP_SECONDS
    for worker in workers:
        worker.process.terminate()
    for worker in workers:
        worker.process.join(max(0, deadline - time.monotonic()))
        worker.process.kill()


def listen(settings: Settings, port: int, option: str) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    # The workers of a server that was killed need a moment to notice.
    deadline = time.monotonic() + 2
    while True:
        try:
            return socket.create_server((settings.host, port), family=family, backlog=2048)
        except OSError as error:
            if time.monotonic() > deadline:
                cause = (error.strerror or "").partition(" (")[0]
                raise StartError(
                    f"cannot listen on {settings.address(port)}: {cause}. "
                    f"Stop what is there, or see --host and {option}"
                ) from None
            time.sleep(0.1)


def serve(settings: Settings, announce: Callable[[Settings], None]) -> None:
    """Serve until a signal. `announce` gets the settings with the ports that were taken."""
    start_logging()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with ExitStack() as stack:
        http = stack.enter_context(listen(settings, settings.http_port, "--port"))
        # Only to check it, because gRPC would share a busy port without a word.
        with listen(settings, settings.grpc_port, "--grpc-port") as grpc:
            ports = {"http_port": http.getsockname()[1], "grpc_port": grpc.getsockname()[1]}
        settings = settings.model_copy(update=ports)

        options_of(settings, "")  # a mistake should stop us here, and not each worker

        postgres = None
        if settings.database_url:
            url = settings.database_url.get_secret_value()
            asyncio.run(migrate(url))
        elif settings.data or ipaddress.ip_address(http.getsockname()[0]).is_loopback:
            postgres = stack.enter_context(embedded(settings))
            url = postgres.url
            asyncio.run(prepare_embedded(url, settings, settings.data_folder / "admin.token"))
            # For the client commands.
            local = settings.address(settings.http_port).replace("0.0.0.0", "127.0.0.1")
            (settings.data_folder / "server.url").write_text(f"http://{local}\n")
            stack.callback((settings.data_folder / "server.url").unlink, missing_ok=True)
        else:
            raise StartError(
                "off loopback, say where the messages live: --data with a folder on a disk that "
                "lasts, or THEBUS_DATABASE_URL"
            )

        workers = [Worker(settings, url, http) for _ in range(settings.workers)]
        stack.callback(stop, workers)
        for worker in workers:
            worker.wait_until_ready()
        announce(settings)

        while True:
            time.sleep(1)
            if postgres and not postgres.running:
                log.error("PostgreSQL has died; starting it again")
                postgres.start()
            for place, worker in enumerate(workers):
                if (code := worker.process.exitcode) is not None:
                    log.error("worker %s ended with %s; starting another", worker.process.pid, code)
                    workers[place] = Worker(settings, url, http)
