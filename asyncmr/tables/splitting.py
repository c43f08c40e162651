"""Chooses the keys at which a region splits."""

from asyncmr.shards.messages import Load

_MOST_PIECES = 64  # In one split. A piece that is still too large splits again.
_SAMPLES = 64  # In a region of the wanted size.


class Survey:
    """Measures a region's rows, which it is shown in order, and notes some keys on the way."""

    def __init__(self, region_bytes: int) -> None:
        self.size = 0
        self._region_bytes = region_bytes
        self._samples: list[tuple[int, bytes]] = []  # Keys, after the size of the rows below them.
        self._next_sample_at = 1

    def add(self, key: bytes, row: bytes) -> None:
        if self.size >= self._next_sample_at:
            self._samples.append((self.size, key))
            self._next_sample_at = self.size + self._region_bytes // _SAMPLES
        self.size += len(key) + len(row)

    def split_keys(self, room: int) -> list[bytes]:
        """Return up to `room` keys that cut the rows into pieces of half a region, if need be."""
        if self.size <= self._region_bytes or not self._samples:
            return []
        pieces = min(round(2 * self.size / self._region_bytes), _MOST_PIECES, room + 1)
        ends = (self.size * piece // pieces for piece in range(1, pieces))
        nearest = (min(self._samples, key=lambda sample: abs(sample[0] - end)) for end in ends)
        return sorted({key for _, key in nearest})


def keys_between_loads(
    loads: list[Load], start: bytes, stop: bytes, region_bytes: int, room: int
) -> list[bytes]:
    """Return up to `room` keys that divide a job's files among regions, if they need several.

    A region splits before it takes in its loads, so that each file is fetched by one worker only.
    """
    total = sum(load.size for load in loads)
    if total <= region_bytes or room <= 0:
        return []
    share, filled = max(region_bytes * 3 // 4, 2 * total // (room + 1)), 0
    found: list[bytes] = []
    for load in sorted(loads, key=lambda load: load.first):
        is_inside = (found[-1] if found else start) < load.first < stop
        if filled and filled + load.size > share and is_inside:
            found.append(load.first)
            filled = 0
        filled += load.size
    return found[:room]
