"""What the coordinators keep in etcd, under one prefix.

    members/ID    each running coordinator, as long as its lease lasts
    active        the one that may append, with the same lease
    head          the cluster's id, and the latest generation of its metadata
    entries/N     commit N, or the start of it
    pieces/N/K    the rest of a large one, which is written first

An entry and the head change together, and only while `active` is as its writer left it.
"""

from dataclasses import dataclass

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from asyncmr.base import errors
from asyncmr.coordinator.standbys import etcd
from asyncmr.coordinator.standbys.etcd import Etcd, Item, Step
from asyncmr.storage.metadata.journaled import Entry
from asyncmr.wire.protocol import Generation

PIECE_BYTES = 256 << 10  # etcd takes at most 1.5 MiB in a request.
_ENTRIES_AT_ONCE = 128
_READ_BYTES = 16 << 20
_OVERHEAD_BYTES = 300  # About what etcd adds to an entry.
_END = 1 << 62


class Member(Struct):
    """A running coordinator, as it describes itself."""

    identity: str  # Of its process.
    directory: str
    url: str
    lease: int = 0
    commits: int = 0  # That its metadata has.
    is_level: bool = False  # It follows the journal, and is not still copying a snapshot.
    problem: str | None = None  # Why it could not take over.


class Head(Struct):
    cluster: str
    generation: Generation
    schema: int
    written_bytes: int = 0  # Of all entries so far, trimmed ones too.


class _Stored(Struct, array_like=True):
    written_before: int
    further_pieces: int
    start: bytes


@dataclass
class View:
    """The keys other than entries, at one moment."""

    revision: int
    members: list[Member]
    active: Member | None
    active_revision: int
    head: Head | None
    head_revision: int


class Journal:
    def __init__(self, client: Etcd, prefix: str) -> None:
        self._etcd = client
        self._prefix = prefix
        self._entries_at_once = _ENTRIES_AT_ONCE
        self._active, self._head = self._key("active"), self._key("head")

    def _key(self, name: str, *numbers: int) -> bytes:
        return "/".join([self._prefix, name, *(f"{number:020}" for number in numbers)]).encode()

    async def view(self) -> View:
        members = etcd.get(self._key("members/"), self._key("members0"))  # "0" follows "/".
        found = await self._etcd.transact([members, etcd.get(self._active), etcd.get(self._head)])
        listed, *single = found.ranges
        active, head = (items[0] if items else Item(b"") for items in single)
        try:
            return View(
                found.header.revision,
                [msgspec.json.decode(item.value, type=Member) for item in listed],
                msgspec.json.decode(active.value or b"null", type=Member | None),
                active.mod_revision,
                msgspec.json.decode(head.value or b"null", type=Head | None),
                head.mod_revision,
            )
        except msgspec.DecodeError as error:
            raise errors.Conflict(
                f"etcd has other keys under {self._prefix} ({error}); give another --etcd-prefix"
            ) from None

    async def announce(self, member: Member) -> None:
        """A coordinator that is started again replaces its earlier self."""
        key = self._key(f"members/{member.directory}@{member.url}")
        await self._etcd.transact([etcd.put(key, msgspec.json.encode(member), member.lease)])

    def _appoint(self, member: Member) -> Step:
        return etcd.put(self._active, msgspec.json.encode(member), member.lease)

    async def claim(self, view: View, member: Member, head: Head) -> int | None:
        """Become active unless the view is outdated. Returns the term, a revision of `active`.

        A head other than the view's starts the journal afresh.
        """
        afresh = [*self._deletions(_END), etcd.put(self._head, msgspec.json.encode(head))]
        outcome = await self._etcd.transact(
            [self._appoint(member), *([] if head == view.head else afresh)],
            etcd.is_unchanged(self._active, view.active_revision),
            etcd.is_unchanged(self._head, view.head_revision),
        )
        return outcome.header.revision if outcome.succeeded else None

    async def resign(self, term: int, successor: Member | None = None) -> None:
        step = self._appoint(successor) if successor else etcd.delete(self._active)
        await self._etcd.transact([step], etcd.is_unchanged(self._active, term))

    async def append(self, term: int, head: Head, entry: Entry) -> Head | None:
        """Return the new head, or None if the term is over. After an error, call it again."""
        packed, number = msgspec.msgpack.encode(entry), entry.after.commits
        start, *rest = (packed[at : at + PIECE_BYTES] for at in range(0, len(packed), PIECE_BYTES))
        written_bytes = head.written_bytes + len(packed) + _OVERHEAD_BYTES
        new = replace(
            head, generation=entry.after, schema=entry.schema, written_bytes=written_bytes
        )
        stored = msgspec.msgpack.encode(_Stored(head.written_bytes, len(rest), start))
        new_value = msgspec.json.encode(new)
        transactions = [[etcd.put(self._key("pieces", number, k), p)] for k, p in enumerate(rest)]
        transactions.append(
            [etcd.put(self._key("entries", number), stored), etcd.put(self._head, new_value)]
        )
        for steps in transactions:
            outcome = await self._etcd.transact(
                steps,
                etcd.is_unchanged(self._active, term),
                etcd.has_value(self._head, msgspec.json.encode(head)),
                otherwise=[etcd.get(self._head)],
            )
            if not outcome.succeeded:  # An earlier try may have been carried out after all.
                return new if [item.value for item in outcome.ranges[0]] == [new_value] else None
        return new

    async def entries(self, first: int, last: int) -> list[Entry]:
        """Some entries from number `first` on. There are none if that one has been trimmed."""
        span = self._key("entries", first), self._key("entries", last + 1)
        limit, self._entries_at_once = self._entries_at_once, 1  # If so many take too long.
        [items] = (await self._etcd.transact([etcd.get(*span, limit)])).ranges
        self._entries_at_once = min(2 * limit, _ENTRIES_AT_ONCE)
        found: list[Entry] = []
        size = 0
        for number, item in enumerate(items, first):
            if item.key != self._key("entries", number) or size > _READ_BYTES:
                break
            stored = msgspec.msgpack.decode(item.value, type=_Stored)
            pieces = [stored.start]
            for index in range(stored.further_pieces):
                step = etcd.get(self._key("pieces", number, index))
                if not (piece := (await self._etcd.transact([step])).ranges[0]):
                    return found
                pieces.append(piece[0].value)
            found.append(msgspec.msgpack.decode(packed := b"".join(pieces), type=Entry))
            size += len(packed)
        return found

    async def size_bytes(self, head: Head) -> int:
        step = etcd.get(self._key("entries", 0), self._key("entries", _END), limit=1)
        if not (oldest := (await self._etcd.transact([step])).ranges[0]):
            return 0
        stored = msgspec.msgpack.decode(oldest[0].value, type=_Stored)
        return head.written_bytes - stored.written_before

    def _deletions(self, stop: int) -> list[Step]:
        return [etcd.delete(self._key(n, 0), self._key(n, stop)) for n in ("entries", "pieces")]

    async def trim(self, term: int, last: int) -> None:
        """Delete the entries up to number `last`."""
        await self._etcd.transact(self._deletions(last + 1), etcd.is_unchanged(self._active, term))

    async def compact(self, revision: int) -> None:
        """etcd keeps every old value until it is told this."""
        await self._etcd.compact(revision)
