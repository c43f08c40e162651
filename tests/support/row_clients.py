"""Random operations on a few rows of a table, and a record of what each gave."""

from contextlib import contextmanager
from itertools import count

from asyncmr.base.errors import Conflict
from asyncmr.wire.api import JobFailed
from support import linearizability
from support.linearizability import CONFLICT, Operation


class RowHistories:
    """Shared by concurrent clients. Each method takes one client's `AsyncTable`.

    A row has a text that is never repeated and a sum, so a lost or repeated change shows in reads.
    """

    def __init__(self, keys, random, now, text_size):
        self.operations = {key: [] for key in sorted(keys)}
        self._keys = list(self.operations)
        self._random, self._now = random, now
        self._texts = (str(number).ljust(text_size, ".") for number in count())
        self._last_seen = dict.fromkeys(keys)  # So that most expectations are right.

    def choose(self):
        usual = [self.get, self.put, self.increment]
        rare = [self.compare_and_set, self.put_many, self.scan]
        return self._random.choice(usual * 4 + rare * 2 + [self.delete])

    def check(self, table_name):
        for key, operations in self.operations.items():
            linearizability.check(f"row {key} of {table_name}", operations)

    @contextmanager
    def _recorded(self, operations):
        """`operations` are those of one call, by key."""
        for key, operation in operations.items():
            operation.started = self._now()
            if operation.kind != "get":  # A read that fails says nothing.
                self.operations[key].append(operation)
        yield
        for key, operation in operations.items():
            operation.ended = self._now()
            if operation.kind == "get":
                self.operations[key].append(operation)
                self._last_seen[key] = (operation.result or {}).get("text")

    async def _one(self, key, operation, call):
        with self._recorded({key: operation}):
            try:
                operation.result = await call
            except Conflict:
                operation.result = CONFLICT

    async def get(self, table):
        key = self._random.choice(self._keys)
        await self._one(key, Operation("get"), table.get(key))

    async def put(self, table):
        key, cells = self._random.choice(self._keys), {"text": next(self._texts)}
        await self._one(key, Operation("put", cells), table.put(key, cells))
        self._last_seen[key] = cells["text"]

    async def compare_and_set(self, table):
        key, cells = self._random.choice(self._keys), {"text": next(self._texts)}
        expect = {"text": self._last_seen[key]}
        await self._one(key, Operation("put", cells, expect), table.put(key, cells, expect=expect))

    async def increment(self, table):
        key, amount = self._random.choice(self._keys), self._random.randint(1, 999)
        operation = Operation("increment", {"sum": amount})
        await self._one(key, operation, table.increment(key, "sum", amount))

    async def delete(self, table):
        key = self._random.choice(self._keys)
        await self._one(key, Operation("delete"), table.delete(key))

    async def put_many(self, table):
        rows = {key: {"text": next(self._texts)} for key in self._random.sample(self._keys, 3)}
        with self._recorded({key: Operation("put", cells) for key, cells in rows.items()}):
            await table.put_many(rows)

    async def scan(self, table):
        start, stop = sorted(self._random.sample(self._keys, 2))
        await self.read_range(table, start, stop, reverse=self._random.random() < 0.5)

    async def read_range(self, table, start=None, stop=None, reverse=False):
        """A scan is no snapshot, so it counts as a read of each row in its range."""
        keys = [key for key in self._keys if (start or key) <= key and (not stop or key < stop)]

        async def scanned():
            return [row async for row in table.scan(start, stop, reverse=reverse)]

        await self._read(sorted(keys, reverse=reverse), scanned)

    async def export(self, run_job):
        """`run_job()` returns the rows that a job has read."""
        await self._read(self._keys, run_job)

    async def load(self, run_job, overwrite):
        """`run_job(pairs, overwrite=...)` has a job write them. One that fails changes nothing."""
        keys = self._random.sample(self._keys, self._random.randint(1, len(self._keys)))
        rows = {
            key: {"text": next(self._texts)} if self._random.random() < 0.8 else None
            for key in keys
        }
        kind = "replace" if overwrite else "put"
        changes = {
            key: Operation(kind, rows[key]) if rows.get(key) else Operation("delete")
            for key in (self._keys if overwrite else keys)
        }
        try:
            with self._recorded(changes):
                await run_job(rows.items(), overwrite=overwrite)
        except JobFailed:
            for key, operation in changes.items():
                self.operations[key].remove(operation)
            raise

    async def _read(self, keys, read):
        with self._recorded(reads := {key: Operation("get") for key in keys}):
            rows = await read()
            found = [key for key, _ in rows]
            assert found == [key for key in keys if key in found], f"a scan of {keys} gave {found}"
            for key, cells in rows:
                reads[key].result = cells
