"""Applies a continuous job's changes to a region, in entries of a modest size.

Each entry also stores how far the delivery has come, under a key that is lower than any row's. So
a new owner, and both halves of a split, go on from there.
"""

from msgspec import Struct
from msgspec.msgpack import Decoder, encode

from asyncmr.base import limits
from asyncmr.tables import job_rows
from asyncmr.tables.requests import Draft
from asyncmr.tables.rows import Retention
from asyncmr.tables.store import Store

Changes = list[tuple[bytes, job_rows.Change]]
CHANGES = Decoder(Changes)
_KEY = b"\0delivered"
_ENTRY_CHANGES = 2000


class Progress(Struct, array_like=True):
    number: int = 0
    unfinished_from: int | None = None  # The first of its changes that is still to be made.

    @property
    def taken(self) -> int:
        """No delivery up to this number is unfinished."""
        return self.number - (self.unfinished_from is not None)


_PROGRESS = Decoder(Progress)


def progress_in(store: Store) -> Progress:
    return _PROGRESS.decode(stored) if (stored := store.get(_KEY)) else Progress()


def add_some(
    draft: Draft,
    retention: Retention,
    changes: Changes,
    progress: Progress,
    span: tuple[bytes, bytes],
) -> None:
    """Add the next changes whose keys are within `span`, and move `progress` on."""
    now, index = draft.entry.clock, progress.unfinished_from or 0
    last = min(len(changes), index + _ENTRY_CHANGES)
    while index < last and draft.row_bytes < limits.MIB:
        key, change = changes[index]
        index += 1
        if span[0] <= key < span[1]:
            before, row = draft.get(key), job_rows.row_of(change, now)
            draft.replace(
                key, before, retention.merged(before, row, now) if before and row else row
            )
    progress.unfinished_from = index if index < len(changes) else None
    draft.entry.changes[_KEY] = encode(progress)
