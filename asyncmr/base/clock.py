"""The scheduler's clock, which gives Unix time in seconds but never goes backwards."""

import time

# After the system's clock is set back, ours runs at this pace until the two meet again.
_SLOW_PACE = 0.9
_last = time.time(), time.monotonic()


def now() -> float:
    global _last
    then, ticks_then = _last
    ticks = time.monotonic()
    _last = latest = max(time.time(), then + _SLOW_PACE * (ticks - ticks_then)), ticks
    return latest[0]
