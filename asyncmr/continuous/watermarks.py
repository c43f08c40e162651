"""The watermark: the least of the active partitions' greatest times, less the lateness."""

import math
from collections.abc import Container

from asyncmr.continuous.checkpoints import Checkpoint
from asyncmr.jobs.continuous import Rules


def slowest(checkpoint: Checkpoint, unread: Container[int], rules: Rules, now: float) -> int:
    """Return the partition that decides the watermark.

    If none is active, those that fell silent last still decide. The watermark then stands where it
    did just before, whether or not anyone looked at that moment.
    """
    heard = checkpoint.heard
    since = min(now - (rules.idle or math.inf), max(heard.values()))
    active = (partition for partition in heard if partition in unread or heard[partition] >= since)
    return min(active, key=lambda partition: checkpoint.greatest.get(partition, -math.inf))


def advanced(
    checkpoint: Checkpoint, unread: Container[int], rules: Rules, now: float
) -> float | None:
    greatest = checkpoint.greatest.get(slowest(checkpoint, unread, rules, now))
    if greatest is None:
        return checkpoint.watermark
    return max(greatest - rules.lateness, or_earliest(checkpoint.watermark))


def or_earliest(watermark: float | None) -> float:
    return -math.inf if watermark is None else watermark


def next_change_s(checkpoint: Checkpoint, rules: Rules, now: float) -> float:
    """How long it is until a partition stops being active, unless records arrive."""
    ends = (heard + (rules.idle or math.inf) - now for heard in checkpoint.heard.values())
    return min((left_s for left_s in ends if left_s >= 0), default=math.inf)
