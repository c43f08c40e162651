"""Applies a region's write requests exactly once.

The outcomes of each request are stored with the rows, under a key that is lower than any row's:
`\\0request`, the number of the ten-minute period, and the request's id. So they reach the next
owner through the same log and checkpoints, and both halves of a split.
"""

from msgspec import Struct
from msgspec.msgpack import Decoder, encode

from asyncmr.base.errors import Conflict, Error
from asyncmr.tables.messages import Outcome, Write
from asyncmr.tables.rows import Retention
from asyncmr.tables.store import Entry, Store
from asyncmr.wire.api import ErrorInfo

_PREFIX = b"\0request"
_PERIOD_US = 600_000_000
Outcomes = dict[int, Outcome]


class _Record(Struct, array_like=True):
    fingerprint: bytes
    outcomes: Outcomes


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
        self._store = store
        self._retention = retention
        self._periods = _period(now), _period(now, -1)

    def _get(self, key: bytes) -> bytes | None:
        changes = self.entry.changes
        return changes[key] if key in changes else self._store.get(key)

    def add(self, write: Write) -> Outcomes:
        for period in self._periods:
            if stored := self._get(period + write.request):
                return _repeated(write, _RECORD.decode(stored))
        entry, outcomes = self.entry, {}
        for number, change in write.changes:
            before = self._get(change.key)
            try:
                after, result = self._retention.changed(before, change, entry.clock)
            except Error as error:
                outcomes[number] = _failed(error)
                continue
            if result:
                outcomes[number] = Outcome(result)
            if before or after:
                entry.changes[change.key] = after
                replaced = len(change.key) + len(before) if before else 0
                entry.growth += (len(change.key) + len(after) if after else 0) - replaced
                entry.garbage += replaced
        # A refusal is recorded too, or a delayed copy of the request might succeed after it.
        record = encode(_Record(write.fingerprint, outcomes))
        entry.changes[self._periods[0] + write.request] = record
        return outcomes


def _failed(error: Error) -> Outcome:
    return Outcome(error=ErrorInfo(error.code, str(error)))


def _repeated(write: Write, record: _Record) -> Outcomes:
    if record.fingerprint == write.fingerprint:
        return record.outcomes
    refusal = Conflict("this Idempotency-Key was already used for a different request")
    return {number: _failed(refusal) for number, _ in write.changes}
