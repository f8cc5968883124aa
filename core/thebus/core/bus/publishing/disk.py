"""Stops publishing before the embedded database's disk is full, since then it could not drain."""

import shutil
from pathlib import Path

from thebus.core.base.errors import UnavailableError


class Disk:
    def __init__(self, folder: Path | None, min_free_bytes: int) -> None:
        self._folder = folder
        self._min_free_bytes = min_free_bytes
        self.free_bytes: int | None = None

    async def measure_disk(self) -> None:
        if self._folder:
            self.free_bytes = shutil.disk_usage(self._folder).free

    def require_room(self) -> None:
        if self.free_bytes is not None and self.free_bytes < self._min_free_bytes:
            raise UnavailableError(
                f"the database's disk has only {self.free_bytes // 2**20} MiB free; "
                f"publishing resumes at {self._min_free_bytes // 2**20} MiB"
            )
