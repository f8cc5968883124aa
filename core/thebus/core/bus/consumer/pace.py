"""Slows a consumer to single probes while whatever it calls is down."""

import time

# One message that always fails is the message's fault. This many are the endpoint's.
FAILURES = 5
FIRST_PAUSE_SECONDS = 1.0
LONGEST_PAUSE_SECONDS = 30.0


class Pace:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._failed: set[int] = set()
        self._pause = FIRST_PAUSE_SECONDS
        self._last_failure = 0.0

    @property
    def probing(self) -> bool:
        return len(self._failed) >= FAILURES

    def failed(self, message_id: int, *, was_probe: bool) -> None:
        self._last_failure = time.monotonic()
        if not self.probing:
            self._failed.add(message_id)
        elif was_probe:
            self._pause = min(2 * self._pause, LONGEST_PAUSE_SECONDS)

    def seconds_to_wait(self) -> float:
        return max(0, self._last_failure + self._pause - time.monotonic()) if self.probing else 0
