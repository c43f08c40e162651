"""What one path may hold, judging by the changes that were tried on it."""

from dataclasses import dataclass
from math import inf


@dataclass
class Change:
    content: bytes | None  # None if it removes the file.
    started: float
    # Without an answer, a change may take effect at any later time, or never.
    acknowledged: float = inf


class Register:
    def __init__(self, clock):
        self._clock = clock
        self.changes = [Change(None, -1, -1)]

    def begin(self, content):
        self.changes.append(Change(content, self._clock.now))
        return self.changes[-1]

    def acknowledge(self, change):
        change.acknowledged = self._clock.now

    def possible(self, since, without=None):
        """The contents that a request which began at `since` may have seen."""
        replaced_before = max(c.started for c in self.changes if c.acknowledged <= since)
        return [
            change.content
            for change in self.changes
            if change is not without
            and (change.started >= replaced_before or change.acknowledged > replaced_before)
        ]
