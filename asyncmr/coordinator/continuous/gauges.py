"""A running job's rate, and its figures over the last hour. They are kept only in memory."""

import time
from collections import deque

from asyncmr.continuous.api import Sample

SAMPLE_S = 5.0
_RATE_S = 10.0


class Gauges:
    def __init__(self) -> None:
        self.history: deque[Sample] = deque(maxlen=int(3600 / SAMPLE_S))
        self._started = time.monotonic()
        self._batches: deque[tuple[float, float, int]] = deque()  # Start, end and records.

    def note_batch(self, began: float, records: int) -> None:
        self._batches.append((began, now := time.monotonic(), records))
        while self._batches[0][1] < now - _RATE_S:
            self._batches.popleft()

    def records_per_second(self) -> float:
        """Over the last ten seconds, or from the start of a batch that ended in them."""
        now = time.monotonic()
        recent = [batch for batch in self._batches if batch[1] >= now - _RATE_S]
        if not recent:
            return 0.0
        since = min(recent[0][0], max(self._started, now - _RATE_S))
        return round(sum(records for _, _, records in recent) / max(now - since, 1e-3), 1)
