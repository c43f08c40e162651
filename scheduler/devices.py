"""Shares a worker's GPUs among tasks. Amounts are in thousandths of a device."""

from collections.abc import Iterable

WHOLE = 1000


def thousandths(gpus: float) -> int:
    """Rounded down, so that three tasks of a third each fit on one device."""
    return int(gpus * WHOLE + 1e-6)


def choose(loads: list[int], amount: int) -> list[int] | None:
    """The indices of the devices for a task, or None if it does not fit.

    A fraction goes to the fullest device that has room, which keeps others free for whole tasks.
    """
    count, each = max(1, amount // WHOLE), min(amount, WHOLE)
    with_room = [index for index, load in enumerate(loads) if load + each <= WHOLE]
    chosen = sorted(with_room, key=lambda index: -loads[index])[:count]
    return chosen if len(chosen) == count else None


def fit(device_count: int, amounts: Iterable[int]) -> bool:
    loads = [0] * device_count
    for amount in sorted(filter(None, amounts), reverse=True):
        if (chosen := choose(loads, amount)) is None:
            return False
        for index in chosen:
            loads[index] += min(amount, WHOLE)
    return True
