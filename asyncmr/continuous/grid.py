"""Finds the tumbling or sliding windows that a time falls in.

Edges are whole microseconds since the epoch, so that a window of 0.1 s starts at 0.3 and not at
0.30000000000000004. A pane is the time between two neighbouring edges of any windows.
"""

import math

_MICRO = 1_000_000


def seconds(microseconds: int) -> float:
    """An int if it is whole."""
    return microseconds / _MICRO if microseconds % _MICRO else microseconds // _MICRO


class Grid:
    def __init__(self, window_s: float, slide_s: float) -> None:
        self._window, self._slide = round(window_s * _MICRO), round(slide_s * _MICRO)
        self._pane = math.gcd(self._window, self._slide)

    def pane_of(self, time: float) -> int:
        """Return the start of the pane."""
        pane = math.floor(time * _MICRO) // self._pane * self._pane
        start, end = self.edges(pane)  # The product may have been rounded across one of these.
        return pane + self._pane * ((time >= end) - (time < start))

    def edges(self, pane: int) -> tuple[float, float]:
        return seconds(pane), seconds(pane + self._pane)

    def windows(self, pane: int) -> list[tuple[float, float]]:
        """Return the start and end of each window that has the pane, the earliest first."""
        first = ((pane - self._window) // self._slide + 1) * self._slide
        starts = range(first, pane + 1, self._slide)
        return [(seconds(start), seconds(start + self._window)) for start in starts]

    def ends(self, pane: int) -> tuple[float, float]:
        """Return the ends of the first and the last of those windows."""
        first = ((pane - self._window) // self._slide + 1) * self._slide
        last = pane // self._slide * self._slide
        return seconds(first + self._window), seconds(last + self._window)
