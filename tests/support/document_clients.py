"""Clients that change an index and search it, and a check of each answer that they get."""

from dataclasses import dataclass
from itertools import count
from math import inf

from asyncmr.wire.api import JobFailed

IDS = "abcdefgh"
FIELDS = {"number": "int", "text": "text"}


@dataclass
class _Write:
    fields: dict | None
    began: int
    ended: float = inf  # One that failed may still take effect at any time.


class DocumentHistories:
    def __init__(self, random, text_size):
        self._random, self._text_size = random, text_size
        self._ticks = count(1)
        self._writes = {name: [_Write(None, 0, 0)] for name in IDS}

    def choose(self):
        return self._random.choice([self.add, self.add, self.delete, self.get, self.search])

    async def add(self, index):
        added = self._new_documents()
        await self._write(added, index.add(added))

    async def load(self, run_job, overwrite):
        """`run_job(pairs, overwrite=...)` has a job write them."""
        changes = dict.fromkeys(self._some_ids()) | self._new_documents()
        job = run_job(changes.items(), overwrite=overwrite)
        await self._write(dict.fromkeys(IDS) | changes if overwrite else changes, job)

    async def delete(self, index):
        ids = self._some_ids()
        await self._write(dict.fromkeys(ids), index.delete(ids))

    async def get(self, index):
        name, began = self._random.choice(IDS), next(self._ticks)
        self._check(name, await index.get(name), began)

    async def search(self, index):
        began = next(self._ticks)
        await index.refresh()
        found = await index.search(limit=2 * len(IDS))
        documents = {hit.id: hit.fields for hit in found.hits}
        assert found.total == len(found.hits) == len(documents), "a document is found twice"
        for name in IDS:
            self._check(name, documents.get(name), began)

    def _new_documents(self):
        text = self._random.randbytes(self._text_size // 2).hex()
        return {name: {"number": next(self._ticks), "text": text} for name in self._some_ids()}

    def _some_ids(self):
        return self._random.sample(IDS, self._random.randint(1, 3))

    async def _write(self, changes, call):
        writes = {name: _Write(fields, next(self._ticks)) for name, fields in changes.items()}
        for name, write in writes.items():
            self._writes[name].append(write)
        try:
            await call
        except JobFailed:  # It has changed nothing.
            for name, write in writes.items():
                self._writes[name].remove(write)
            raise
        for write in writes.values():
            write.ended = next(self._ticks)

    def _check(self, name, found, began):
        """It must come from a write that no other had replaced when the read began."""
        writes = self._writes[name]
        newest = max(write.began for write in writes if write.ended < began)
        possible = [write.fields for write in writes if write.ended >= newest]
        assert found in possible, f"the document {name} is stale or lost: {found!r:.80}"
