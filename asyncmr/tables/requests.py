"""Applies a region's write requests exactly once.

The outcomes of each request are stored with the rows, under a key that is lower than any row's:
`\\0request`, the number of the ten-minute period, and the request's id. So they reach the next
owner through the same log and checkpoints, and both halves of a split.
"""

from msgspec import Struct
from msgspec.msgpack import Decoder, encode

from asyncmr.base import limits
from asyncmr.base.errors import Conflict, Error
from asyncmr.tables.messages import Change, Outcome, Write
from asyncmr.tables.rows import Retention
from asyncmr.tables.store import Entry, Store
from asyncmr.wire.api import ErrorInfo

_PREFIX = b"\0request"
_PERIOD_US = 600_000_000
_ENTRY_BYTES = 8 * limits.MIB  # An entry holds whole rows, so a small request can need many.
Outcomes = dict[int, Outcome]


class _Record(Struct, array_like=True):
    fingerprint: bytes
    outcomes: Outcomes
    unfinished_from: int | None = None  # The number of the first change that is still to be made.


_RECORD = Decoder(_Record)


def _period(now: int, offset: int = 0) -> bytes:
    return _PREFIX + (now // _PERIOD_US + offset).to_bytes(4)


def forget_old(store: Store, now: int) -> bool:
    """Delete the records that are past their time. Return whether there were any."""
    return store.delete_range(_PREFIX, _period(now, -1))


class Draft:
    """The next entry of a region's log. Each request sees the changes of those before it."""

    def __init__(self, store: Store, retention: Retention, now: int) -> None:
        self.entry = Entry({}, clock=now)
        self.row_bytes = 0  # Read and written so far.
        self._store = store
        self._retention = retention
        self._periods = _period(now), _period(now, -1)

    def get(self, key: bytes) -> bytes | None:
        changes = self.entry.changes
        return changes[key] if key in changes else self._store.get(key)

    def add(self, write: Write) -> Outcomes | None:
        """Return None if the entry has filled up. The request must then be added to the next."""
        stored = next(filter(None, (self.get(p + write.request) for p in self._periods)), None)
        record = _RECORD.decode(stored) if stored else _Record(write.fingerprint, {}, 0)
        if record.fingerprint != write.fingerprint:
            refusal = Conflict("this Idempotency-Key was already used for a different request")
            return {number: _failed(refusal) for number, _ in write.changes}
        if (first := record.unfinished_from) is None:
            return record.outcomes
        record.unfinished_from = last_key = None
        for number, change in write.changes:
            if number < first:
                continue
            # Neighbouring changes to one row stay in one entry, which makes them atomic.
            if self.row_bytes > _ENTRY_BYTES and change.key != last_key:
                record.unfinished_from = number
                break
            last_key = change.key
            try:
                if result := self._make(change):
                    record.outcomes[number] = Outcome(result)
            except Error as error:
                record.outcomes[number] = _failed(error)
        # A refusal is recorded too, or a delayed copy of the request might succeed after it.
        self.entry.changes[self._periods[0] + write.request] = encode(record)
        return record.outcomes if record.unfinished_from is None else None

    def _make(self, change: Change) -> bytes:
        before = self.get(change.key)
        try:
            after, result = self._retention.changed(before, change, self.entry.clock)
        except Error:
            self.row_bytes += len(before or b"")
            raise
        self.replace(change.key, before, after)
        return result

    def replace(self, key: bytes, before: bytes | None, after: bytes | None) -> None:
        if before or after:
            old_size, new_size = (len(key) + len(row) if row else 0 for row in (before, after))
            self.entry.changes[key] = after
            self.entry.growth += new_size - old_size
            self.entry.garbage += old_size
            self.row_bytes += old_size + new_size


def _failed(error: Error) -> Outcome:
    return Outcome(error=ErrorInfo(error.code, str(error)))
