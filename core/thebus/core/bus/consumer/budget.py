"""Bounds the payloads that all of a process's consumers hold in memory."""

import asyncio

PROCESS_BYTES = 32 * 2**20
CLAIM_BYTES = 4 * 2**20


class Budget:
    def __init__(self) -> None:
        self._held: dict[int, int] = {}
        self._total = 0
        # Bytes count only once they are read, so few may be on their way at a time.
        self.claiming = asyncio.Semaphore(4)

    def room(self, subscription_id: int) -> int:
        """One that holds nothing always has some, so stuck endpoints cannot starve it."""
        free = min(PROCESS_BYTES - self._total, CLAIM_BYTES)
        if subscription_id not in self._held:
            return max(free, 1)
        return min(free, PROCESS_BYTES // (len(self._held) + 1) - self._held[subscription_id])

    def add(self, subscription_id: int, size: int) -> None:
        self._total += size
        if held := self._held.pop(subscription_id, 0) + size:
            self._held[subscription_id] = held
