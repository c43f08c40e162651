"""A lease, as its holder counts it."""

import time


class Lease:
    """The time until which a server may answer, since no other will take its place before."""

    def __init__(self) -> None:
        self._end = self._wall_end = 0.0

    def extend(self, asked_at: float, seconds: float) -> None:
        self._end = asked_at + seconds
        self._wall_end = time.time() + self._end - time.monotonic()

    def is_running(self) -> bool:
        # The monotonic clock stands still while a machine sleeps, and the wall clock does not.
        return time.monotonic() < self._end and time.time() < self._wall_end
