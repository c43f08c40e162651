"""Parses and formats sizes such as `64MB` and durations such as `12h`, and shortens text."""

import re

from asyncmr.base import limits
from asyncmr.base.errors import InvalidRequest

_SIZE = re.compile(
    r"\s*([0-9]{1,18})(?:\.([0-9]{1,18}))?\s*(?:([kmgt])(i?b?)|b)?\s*", re.I | re.ASCII
)
_DURATION = re.compile(r"([0-9]{1,18}(?:\.[0-9]{1,18})?)([smhd]?)")
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 24 * 3600}


def parse_size(size: int | str) -> int:
    """Returns a size in bytes. `KB` is 1000 bytes; `KiB` and a bare `K` are 1024."""
    if isinstance(size, int):
        return size
    match = _SIZE.fullmatch(size)
    if not match:
        raise InvalidRequest(f"{size!r:.80} is not a size; write one like 4096, 64MB or 256MiB")
    whole, decimals, prefix, unit = match.groups("")
    base = 1000 if unit.lower() == "b" else 1024
    power = "kmgt".index(prefix.lower()) + 1 if prefix else 0
    return int(int(whole + decimals) * base**power // 10 ** len(decimals))


def parse_duration(duration: float | str) -> float:
    """Returns a duration in seconds."""
    if not isinstance(duration, str):
        return duration
    if not (match := _DURATION.fullmatch(duration)):
        raise InvalidRequest(f"{duration!r:.80} is not a duration; write one like 30m, 12h or 90d")
    if (seconds := float(match[1]) * _SECONDS[match[2]]) > limits.DURATION_S:
        raise InvalidRequest(f"{duration} is longer than {limits.DURATION_S:,.0f} seconds")
    return seconds


def format_days(seconds: float) -> str:
    return f"{seconds / _SECONDS['d']:g}d"


def format_size(size_bytes: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB", "TiB"):
        if size_bytes < 1024 or unit == "TiB":
            break
        size_bytes /= 1024
    return f"{size_bytes:.0f} B" if unit == "B" else f"{size_bytes:.1f} {unit}"


def shortened(text: str, most_characters: int) -> str:
    """The text, or its start and a note of how much is left out."""
    if len(text) <= most_characters:
        return text
    return f"{text[:most_characters]} … {len(text) - most_characters:,} more characters"
