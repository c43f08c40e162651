"""Stands in for tantivy, whose threads and random file names no seed could repeat.

A segment is one file that holds a batch of changes. Every search finds every document.
"""

import json
import secrets
from types import SimpleNamespace

from msgspec.msgpack import decode, encode

from asyncmr.search import engine
from asyncmr.search.messages import ShardFound, ShardHit, Statistics

SUFFIXES = ("store",)
_MOST_SEGMENTS = 3


class Engine(engine.Engine):
    def _open(self):
        if not (self.folder / engine.META).exists():
            self._list([])
        self._sources = {}
        for name in engine.files_of(self.meta()["segments"]):
            self._sources |= decode((self.folder / name).read_bytes())

    def _list(self, segments):
        (self.folder / engine.META).write_text(json.dumps({"segments": segments}))

    def apply(self, changes, origin=""):
        kept, new = self.meta()["segments"], {"segment_id": secrets.token_hex(16)}
        self._sources |= (changes := dict(changes))
        if len(kept) >= _MOST_SEGMENTS:
            for name in engine.files_of(kept):
                (self.folder / name).unlink()
            kept, changes = [], self._sources
        (self.folder / engine.files_of([new])[0]).write_bytes(encode(changes))
        self._list([*kept, new])

    def join(self, parts):
        self._list(self.meta()["segments"] + [each for part in parts for each in part.segments])
        self._open()

    def get(self, document_id):
        return self._sources.get(document_id)

    def searching(self, search, whole, deadline):
        hits = [ShardHit(name, 1, [1], source) for name, source in self._sources.items() if source]
        return SimpleNamespace(
            statistics=lambda: Statistics(len(hits), {}),
            find=lambda call: ShardFound(len(hits), hits, {}),
        )

    def verify(self, paths):
        """Its files have no checksums."""
