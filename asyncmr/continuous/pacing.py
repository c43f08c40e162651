"""Sizes batches from how long earlier ones took. A size is in records, or in bytes for files."""

_BATCH_S = 4.0  # A backlog is cut into batches of about this long, so a failure loses little.
_LIGHT_S = 0.5  # A batch whose tasks need less than this in all takes no slot.
_MOST_GROWTH = 8


class Pace:
    def __init__(self, first_size: int) -> None:
        self.most_size = self._light_size = first_size

    def is_light(self, size: int) -> bool:
        return size <= self._light_size

    def note(self, size: int, batch_s: float, tasks_s: float) -> None:
        """A small batch's time is mostly overhead, so a quick one never lowers a limit."""
        self.most_size = _adjusted(self.most_size, size, batch_s / _BATCH_S)
        self._light_size = _adjusted(self._light_size, size, tasks_s / _LIGHT_S)


def _adjusted(limit: int, size: int, share_of_time: float) -> int:
    fitting = max(1, int(size / max(share_of_time, 1 / _MOST_GROWTH)))
    return fitting if share_of_time > 1 else max(limit, fitting)
