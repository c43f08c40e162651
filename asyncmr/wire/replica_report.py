"""A worker's list of all its replicas, packed so that a part of it can be read by itself."""

from collections import defaultdict
from collections.abc import Iterable

Report = dict[str, bytes]  # For each group, its ids end to end.
_ID_BYTES = 16


def group_of(block: str) -> str:
    return block[:2]


def pack(blocks: Iterable[str]) -> Report:
    groups = defaultdict[str, list[str]](list)
    for block in blocks:
        groups[group_of(block)].append(block)
    return {group: bytes.fromhex("".join(ids)) for group, ids in groups.items()}


def unpack(*groups: bytes) -> list[str]:
    return b"".join(groups).hex(" ", _ID_BYTES).split()
