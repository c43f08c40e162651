"""The format between the steps of a pipeline that has batch jobs."""

import struct
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby
from typing import IO

import pyarrow as pa

from asyncmr import kernel
from asyncmr.base.errors import BadInput, InvalidRequest
from asyncmr.columnar import frames, rows
from asyncmr.columnar.schemas import conformed
from asyncmr.columnar.wanted import Wanted
from asyncmr.formats import Source, arrow_columns, parquet
from asyncmr.formats.arrow_columns import ColumnError
from asyncmr.formats.base import Pair
from asyncmr.formats.msgpack_files import Batches
from asyncmr.worker.runner.batch.seen import Seen

STEP_BEFORE = "the output of the step before"


class Between(Batches):
    """`Batches`, in which a batch may also be a frame of Arrow. Either kind of job reads both.

    With `for_batch_job`, a task that writes pairs notes their schema, so that all tasks of the next
    step can give a column the same type.
    """

    def __init__(self, for_batch_job: bool = False) -> None:
        self._for_batch_job = for_batch_job
        self._known: pa.Schema | None = None

    def write(self, file: IO[bytes], pairs: Iterator[Pair]) -> None:
        if not self._for_batch_job:
            super().write(file, pairs)
            return

        def saved() -> Iterator[Pair]:
            for batch in self._packing(pairs):
                file.write(batch)
                yield from kernel.unpack_value(batch[5:])

        found = [arrow_columns.table_of(rows, None).schema for rows in parquet.row_groups(saved())]
        self._written_schema = bytes(arrow_columns.unified(found).serialize()) if found else b""

    def write_tables(self, file: IO[bytes], tables: Iterable[pa.Table]) -> None:
        for table in tables:
            for frame in map(frames.packed, list(frames.pieces(table)) or [table]):
                file.writelines([struct.pack(">BI", 0xCE, len(frame)), frame])

    def _expect(self, schemas: list[bytes]) -> None:
        self._known = None
        if schemas and frames.is_frame(schemas[0]):
            try:
                self._known = arrow_columns.unified(list(map(parquet.parse_schema, schemas)))
            except ColumnError as error:
                raise BadInput(f"{STEP_BEFORE} cannot be one table: {error}") from None
        elif schemas:
            self._known = Seen.of(schemas).output.schema

    def read(self, source: Source) -> Iterator[Pair]:
        for batch in self.packed(source):
            if frames.is_frame(batch):
                yield from self._pairs_of(frames.unpacked(batch))
            else:
                yield from kernel.unpack_value(batch)

    def _pairs_of(self, table: pa.Table) -> Iterable[Pair]:
        return ((None, row) for row in rows.of(table))

    def _arrow_tables(self, source: Source, wanted: Wanted) -> Iterator[pa.Table]:
        for are_frames, batches in groupby(self.packed(source), frames.is_frame):
            if are_frames:
                for table in map(frames.unpacked, batches):
                    table = table if self._known is None else conformed(table, self._known)
                    yield wanted.shaped(table, STEP_BEFORE)
            else:
                pairs = chain.from_iterable(map(kernel.unpack_value, batches))
                yield from wanted.tables_of(pairs, STEP_BEFORE, self._known)


class Carried(Between):
    """Reads a batch job's rows for `context.previous`, each under the key of its group."""

    def __init__(self, group_by: Sequence[str] | None) -> None:
        super().__init__()
        self._group_by = group_by

    def _pairs_of(self, table: pa.Table) -> Iterable[Pair]:
        if (names := self._group_by) is None or not set(names) <= set(table.schema.names):
            raise InvalidRequest(
                "context.previous is a dict by group, so a batch job that ends a loop "
                "needs `group_by`, and must yield those columns"
            )
        return ((rows.key_of(row, names), row) for row in rows.of(table))
