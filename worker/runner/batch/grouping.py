"""What a batch job's maps send to its reducers, and how those bring each group together."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import pyarrow as pa

from asyncmr.base.errors import InvalidRequest
from asyncmr.columnar import keys, schemas
from asyncmr.columnar.folding import Fold
from asyncmr.worker.runner.batch import sorting
from asyncmr.worker.runner.task import Task


def require_columns(schema: pa.Schema, names: Iterable[str], user: str) -> None:
    for name in (name for name in names if name not in schema.names):
        raise InvalidRequest(
            f"{user} names the column {name!r}, but the job yields only {schema.names!r:.400}"
        )


class Grouping:
    """Sends the rows themselves. With `whole_groups`, no group is cut between two tables."""

    def __init__(self, group_by: Sequence[str], whole_groups: bool) -> None:
        self.keys = self.group_by = list(group_by)
        self._whole_groups = whole_groups

    def needed(self, table: pa.Table) -> pa.Table:
        require_columns(table.schema, self.group_by, "group_by")
        table = schemas.conformed(table, schemas.plain(table.schema))
        for name in self.group_by:
            keys.check_comparable(table.schema.field(name), "group_by")
        return table

    def sent(self, task: Task, mapped: Iterable[pa.Table]) -> Iterator[pa.Table]:
        for table in schemas.gathered(map(self.needed, mapped), sorting.share_of(task)):
            for name in self.group_by:
                index = table.schema.get_field_index(name)
                table = table.set_column(index, name, keys.canonical(table[name]))
            yield table

    def groups(
        self, task: Task, received: Iterable[pa.Table], schema: pa.Schema
    ) -> Iterator[pa.Table]:
        """`schema` is that of the rows that the maps have yielded."""
        fitted = (schemas.conformed(table, schema) for table in received)
        if not self.keys:
            yield from fitted
            return
        shares = schemas.gathered(fitted, sorting.share_of(task))
        for table in sorting.sort(task, shares, self.keys, self._whole_groups):
            if self._whole_groups:
                task.count("reduce_input_groups", len(keys.group_starts(table, self.keys)))
            yield table


class Folding(Grouping):
    """Sends the states of declared aggregates, and gives their results."""

    def __init__(self, fold: Fold) -> None:
        super().__init__(fold.group_by, whole_groups=True)
        self.fold = fold
        self.keys = fold.keys

    def needed(self, table: pa.Table) -> pa.Table:
        require_columns(table.schema, self.group_by, "group_by")
        require_columns(table.schema, self.fold.columns, "reduce")
        if not self.fold.columns:  # Only rows are counted, and Arrow loses those without a column.
            return pa.table({"row": pa.nulls(len(table))})
        self.fold.check((table := super().needed(table.select(self.fold.columns))).schema)
        return table

    def sent(self, task: Task, mapped: Iterable[pa.Table]) -> Iterator[pa.Table]:
        shares = schemas.gathered(map(self.needed, mapped), sorting.share_of(task))
        return self._merged(task, map(self.fold.start, shares), is_each_merged=True)

    def _merged(
        self, task: Task, states: Iterable[pa.Table], is_each_merged: bool = False
    ) -> Iterator[pa.Table]:
        """Merges states for as long as that makes room. A result has one row for each group."""

        def merge() -> pa.Table:
            return held[0] if is_each_merged and len(held) == 1 else self.fold.merge(held)

        held: list[pa.Table] = []
        size, enough = 0, (share := sorting.share_of(task))
        for table in states:
            held.append(table)
            size += table.nbytes
            del table  # Only `held` may keep it in memory.
            if size >= enough:
                held = [merge()]
                task.beat()
                if (size := held[0].nbytes) >= share * 3 // 4:
                    size = 0
                    sorting.release_memory()
                    yield held.pop()
                enough = max(share, 2 * size)  # Which keeps the time linear.
        if held:
            yield merge()

    def groups(
        self, task: Task, received: Iterable[pa.Table], schema: pa.Schema
    ) -> Iterator[pa.Table]:
        fold, empty = self.fold, self.fold.start(self.needed(schema.empty_table()))
        merged = map(partial(fold.settled, schema=schema), self._merged(task, received))

        def whole() -> Iterator[pa.Table]:
            yield fold.settled(empty, schema)  # So that an output without rows has its columns.
            for table in sorting.sort(task, merged, fold.state_keys, True):
                if len(keys.group_starts(table, fold.state_keys)) < len(table):
                    table = keys.sorted_by(fold.merge([table]), fold.state_keys)
                yield table

        for table in fold.finish(whole(), schema):
            task.count("reduce_input_groups", len(table))
            yield table
