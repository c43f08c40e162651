"""Tells which files of a directory are new, by comparing its listings with what has been read."""

from collections.abc import Collection
from itertools import takewhile

from msgspec import Struct

from asyncmr.base import paths
from asyncmr.base.errors import BadInput
from asyncmr.continuous.messages import Listing, Stamp

FORGET_S = 600.0  # After a file has gone. If it comes back later than that, it is read again.


class Seen(Struct, array_like=True):
    """A file that has been read. It is stored."""

    stamp: Stamp
    missing_since: float | None = None


class SeenFiles:
    def __init__(self, stored: dict[str, Seen]) -> None:
        self.waiting: dict[str, Stamp] = {}
        self.unstored: dict[str, Seen | None] = {}  # None for a path that is forgotten.
        self._seen = stored
        self._last_batch: dict[str, Stamp] = {}
        gone = sorted((s.missing_since, path) for path, s in stored.items() if s.missing_since)
        self._missing = {path: since for since, path in gone}  # The oldest first.
        self._by_identity = {seen.stamp.identity: path for path, seen in stored.items()}

    def rewind(self, stored: dict[str, Seen]) -> None:
        """After a fault, make the last batch's files wait again, unless it was committed.

        What the listings have shown is kept, since a file that has gone is in no later one.
        """
        for path, stamp in self._last_batch.items():
            if stored.get(path) != Seen(stamp):
                self._set(path, None)
                self.waiting[path] = stamp
        self._last_batch = {}
        known = {path: self._seen.get(path) for path in (*stored, *self._seen)}
        self.unstored = {path: seen for path, seen in known.items() if seen != stored.get(path)}

    def update(self, listing: Listing, scope: Collection[str] | None, now: float) -> list[str]:
        """Take in a listing, which covers the paths in `scope`, or all.

        Returns the files that were removed before they could be read.
        """
        found, unready = listing.files, set(listing.unready)
        scope = [*self._seen, *self.waiting] if scope is None else scope
        moved = {path for path in scope if not self._is_unchanged(path, found.get(path))}
        self._follow_renames(found, moved)
        for path in scope:
            seen = self._seen.get(path)
            if seen and not (seen.missing_since or path in found or path in unready):
                self._set(path, Seen(seen.stamp, now))
        dropped = {p: self.waiting.pop(p) for p in scope if p in self.waiting and p not in found}
        for path, stamp in found.items():
            self._note(path, stamp)
        # A disk that is not mounted looks empty, and all its files would come back as new ones.
        if found or len(self._seen) > len(self._missing):
            for path in list(takewhile(lambda p: self._missing[p] < now - FORGET_S, self._missing)):
                self._set(path, None)
        present = {stamp.identity for stamp in found.values() if stamp.identity} if dropped else ()
        return [p for p, s in dropped.items() if p not in unready and s.identity not in present]

    def _is_unchanged(self, path: str, stamp: Stamp | None) -> bool:
        seen = self._seen.get(path)
        return bool(seen and stamp and seen.stamp.version == stamp.version)

    def _follow_renames(self, found: dict[str, Stamp], moved: set[str]) -> None:
        """`moved` has the paths that no longer hold what was read from them."""
        renames = {}
        for path, stamp in found.items():
            earlier = self._by_identity.get(stamp.identity) if stamp.identity else None
            if earlier and earlier != path and (earlier in moved or earlier in self._missing):
                renames[earlier] = path
        stamps = {path: self._seen[earlier].stamp for earlier, path in renames.items()}
        for earlier in renames:
            self._set(earlier, None)
        for path, stamp in stamps.items():
            self._set(path, Seen(stamp))

    def _note(self, path: str, stamp: Stamp) -> None:
        seen = self._seen.get(path)
        if seen and seen.stamp.version == stamp.version:
            self.waiting.pop(path, None)
            if seen.missing_since:
                self._set(path, Seen(stamp))
        elif seen and not seen.missing_since:
            raise BadInput(
                f"the input {paths.display(path)} has changed since it was read. Files may only be "
                "added, so move it out of the input, or start afresh with reset"
            )
        else:
            self.waiting[path] = stamp

    def _set(self, path: str, seen: Seen | None) -> None:
        self.unstored[path] = seen
        self._missing.pop(path, None)
        if (old := self._seen.pop(path, None)) and self._by_identity.get(
            old.stamp.identity
        ) == path:
            del self._by_identity[old.stamp.identity]
        if seen:
            self._seen[path], self._by_identity[seen.stamp.identity] = seen, path
            if seen.missing_since:
                self._missing[path] = seen.missing_since

    def mark_read(self, files: Collection[str]) -> None:
        self._last_batch = {path: self.waiting.pop(path) for path in files}
        for path, stamp in self._last_batch.items():
            self._set(path, Seen(stamp))
