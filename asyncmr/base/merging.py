"""Chooses which small files to merge, in a series that grows at its end."""

from collections.abc import Iterable

_LEAST_FILES = 8


def count_to_merge(newest_first: Iterable[int], full_bytes: int) -> int:
    """Given the files' sizes, return how many of the newest should become one, or 0.

    A file waits until those after it are half its size, so each byte is rewritten only a few times.
    """
    count = total = 0
    for size in newest_first:
        if total + size > full_bytes or (count and size > 2 * total):
            break
        count, total = count + 1, total + size
    return count if count >= _LEAST_FILES else 0
