"""Compresses what one worker sends to another, but only while the link is what holds it up."""

import time

from asyncmr.base import compression

_LEVEL = 1
_COPYING_LEVEL = -131072  # zstd's lowest, which is about as quick as a copy.
_MOST_CREDIT_S = 0.5


class LinkCompressor:
    """Spends no more time on compression than the sender has lately spent waiting for the link."""

    def __init__(self) -> None:
        self._credit_s = 0.0

    def note_wait(self, seconds: float) -> None:
        self._credit_s = min(_MOST_CREDIT_S, self._credit_s + seconds)

    def frame(self, data: bytes) -> bytes:
        """Returns one zstd frame either way, so that the receiver need not know."""
        if self._credit_s <= 0:
            return compression.zstd_frame(data, _COPYING_LEVEL)
        started = time.monotonic()
        frame = compression.zstd_frame(data, _LEVEL)
        self._credit_s -= time.monotonic() - started
        return frame
