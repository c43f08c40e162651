"""The step that runs an `asyncmr.BatchJob`."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any

import pyarrow as pa
from msgspec.structs import replace

from asyncmr.base import errors, paths
from asyncmr.base.errors import InvalidRequest
from asyncmr.base.random_generators import deep_copy
from asyncmr.columnar import reading, schemas, yielded
from asyncmr.columnar.folding import Fold
from asyncmr.columnar.wanted import Wanted
from asyncmr.formats import Format, Parquet, Source, Text
from asyncmr.formats.base import Pair
from asyncmr.jobs.batch_job import BatchJob
from asyncmr.jobs.job import Context, class_of
from asyncmr.wire.tasks import ConformWork, Slice, StepPlan
from asyncmr.worker.runner.batch import exchange, writing
from asyncmr.worker.runner.batch.between import STEP_BEFORE, Between
from asyncmr.worker.runner.batch.grouping import Folding, Grouping
from asyncmr.worker.runner.batch.seen import Seen
from asyncmr.worker.runner.files import shard_inputs, task_files
from asyncmr.worker.runner.steps import parts
from asyncmr.worker.runner.steps.job_step import JobStep, inherits
from asyncmr.worker.runner.steps.rejects import Rejects
from asyncmr.worker.runner.task import Task
from asyncmr.worker.shuffle import Segment

Tables = Iterator[pa.Table]
_OLDEST_ARROW = 21  # Earlier ones fail the tests against DuckDB, some with wrong answers.
_SAMPLED_ROWS = 200_000
# Members of a `Job`, or other likely slips, that would be ignored in silence.
_MISTAKEN = {
    "combine": "declared aggregates combine by themselves",
    "partition": "rows are partitioned by `group_by`",
    "subdirectory": "use `partition_by`",
    "groupby": "name it group_by",
}


class BatchStep(JobStep[BatchJob]):
    default_format = "parquet"
    printed_format = "jsonl"

    def __init__(self, job: Any, overrides: dict[str, Any]) -> None:
        if int(pa.__version__.partition(".")[0]) < _OLDEST_ARROW:
            raise InvalidRequest(
                f"a batch job needs pyarrow {_OLDEST_ARROW} or later, and not {pa.__version__}"
            )
        super().__init__(job, overrides)
        own = self.instantiate(Context())
        self.group_by = self._names(own, "group_by")
        self.partition_by = self._names(own, "partition_by") or []
        self.grouping = self._grouping(own)
        self._wanted = self._wanted_by(own)

    def _names(self, job: BatchJob, member: str) -> list[str] | None:
        given = getattr(job, member)
        if given is None or isinstance(given, str):
            return [given] if given else None
        is_list = isinstance(given, Iterable) and not isinstance(given, set | Mapping)
        names: list[Any] = list(given) if is_list else [None]
        if not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
            raise InvalidRequest(
                f"{self.settings.name}.{member} must be a list of different column names, "
                f"not {given!r:.80}"
            )
        return names

    def _grouping(self, job: BatchJob) -> Grouping:
        name = self.settings.name
        if job.reduce is not None and self.group_by is None:
            raise InvalidRequest(f"{name} has a reduce, so it needs group_by; [] is one group")
        if isinstance(job.reduce, Mapping):
            return Folding(Fold(self.group_by or [], job.reduce))
        if not (job.reduce is None or inspect.isroutine(job.reduce)):
            raise InvalidRequest(
                f'{name}.reduce is a method, or a dict such as {{"total": ("cents", "sum")}}'
            )
        if job.reduce and not self.group_by:
            raise InvalidRequest(f"{name} has a reduce method, so group_by needs a column")
        return Grouping(self.group_by or [], whole_groups=job.reduce is not None)

    def _wanted_by(self, job: BatchJob) -> Wanted:
        name, columns = self.settings.name, self._names(job, "columns")
        if columns == []:
            raise InvalidRequest(f"{name}.columns is empty; leave it out to read all columns")
        maps = any(member.startswith("map_") for member in dir(job)) or not inherits(job, "map")
        if columns is None and not maps and isinstance(self.grouping, Folding):
            columns = self.grouping.fold.columns or None
        if type(job.batch_rows) is not int or job.batch_rows < 1:
            raise InvalidRequest(f"{name}.batch_rows must be 1 or more, not {job.batch_rows!r}")
        try:
            schema = pa.schema([] if job.schema is None else job.schema)
        except (TypeError, ValueError) as error:
            raise InvalidRequest(
                f'{name}.schema is a pyarrow.Schema, or a dict like {{"cents": "int64"}}: {error}'
            ) from None
        types = dict(zip(schema.names, schema.types, strict=True))
        return Wanted(columns, types, job.batch_rows, self.settings.task_cpus > 1)

    def has_reducer(self) -> bool:
        return self.group_by is not None

    def plan(self) -> StepPlan:
        plan = replace(super().plan(), uses_arrow=True)
        if self.settings.part_suffix is None and isinstance(self.output_format, Parquet):
            plan.settings = replace(self.settings, part_suffix=".parquet")
        return plan

    def check(self, input_names: list[str]) -> None:
        super().check(input_names)
        name, job, format_ = self.settings.name, self.job, self.output_format
        for member, advice in _MISTAKEN.items():
            if hasattr(job, member):
                raise InvalidRequest(f"{name}.{member} is never used; {advice}")
        if inspect.isfunction(inspect.getattr_static(job, "load")):
            raise InvalidRequest(f"{name}.load needs @classmethod")
        if self.settings.secondary_sort:
            raise InvalidRequest("a batch job has no secondary_sort; sort the table in reduce")
        if self.settings.ordered and not self.group_by:
            raise InvalidRequest(f"ordered output is sorted by group_by, which {name} lacks")
        if self.partition_by and (isinstance(format_, Between) or writing.takes_keys(format_)):
            raise InvalidRequest(
                "only the last step, outside any loop and with files as its output, "
                "can have partition_by"
            )
        for column in filter(paths.is_hidden, self.partition_by):
            raise InvalidRequest(f"readers would skip directories named for the column {column!r}")

    @cached_property
    def _loaded(self) -> Any:
        return class_of(self.job).load(deep_copy(self.params))  # type: ignore[attr-defined]

    def prepare(self, job: BatchJob) -> None:
        job.loaded = self._loaded

    def read(self, task: Task, slices: Iterable[Slice], rejects: Rejects | None) -> Tables:
        for piece in slices:
            task_files.begin_reading(task, piece)
            yield from self._read_slice(task, piece, rejects)

    def _read_slice(self, task: Task, piece: Slice, rejects: Rejects | None) -> Tables:
        if piece.layout:
            with shard_inputs.opened(task, piece) as pairs:
                yield from self.tables_of(task, pairs)
            return
        format_ = self.format_of(piece.input)
        with task_files.open_source(task, piece, format_._reads_ahead) as source:
            source._set_aside = rejects.add if rejects else None
            yield from self.records_in(format_, source)

    def has_subdirectories(self) -> bool:
        return bool(self.partition_by)

    def records_in(self, format_: Format, source: Source) -> Tables:
        return reading.tables(format_, source, self._wanted)

    def first_records(self, format_: Format, source: Source, count: int) -> pa.Table:
        found = list(_first(self.records_in(format_, source), count))
        return schemas.concatenated(found or [pa.table({})])

    def tables_of(self, task: Task, pairs: Iterable[Pair]) -> Tables:
        return self._wanted.tables_of(pairs, task.context.input_path or STEP_BEFORE)

    def shaped(self, tables: Tables) -> Tables:
        return (self._wanted.shaped(table, STEP_BEFORE) for table in tables)

    def map_tables(
        self,
        task: Task,
        job: BatchJob,
        inputs: Iterable[tuple[str, Tables]],
        seen: Seen,
        rejects: Rejects | None,
    ) -> Tables:
        """`inputs` has the name of each input, with its tables."""
        for name, tables in inputs:
            function = getattr(job, f"map_{name}", job.map)
            passes_on = getattr(function, "__func__", None) is BatchJob.map
            for table in tables:
                table = _fitted(task, seen.input(name), table)
                task.count("map_input_records", len(table))
                if passes_on:  # Even a table without rows, for the sake of its columns.
                    yield from _applied(task, "map", seen, lambda rows: rows, table)
                    continue
                for batch in filter(len, table.to_batches(self._wanted.batch_rows)):
                    yield from _applied(task, "map", seen, function, batch)
        yield from _applied(task, "map", seen, job.cleanup)
        if rejects:
            rejects.save()

    def _mapped(self, task: Task, slices: list[Slice], seen: Seen) -> Tables:
        rejects = Rejects(task) if self.settings.max_bad_records else None
        if task.is_sample:
            most = _SAMPLED_ROWS // max(1, len(slices)) + 1
            inputs = ((p.input, _first(self.read(task, [p], rejects), most)) for p in slices)
        else:
            named = groupby(slices, lambda piece: piece.input)
            inputs = ((name, self.read(task, pieces, rejects)) for name, pieces in named)
        mapped = self.map_tables(task, self.set_up_job(task), inputs, seen, rejects)
        return task.observe_tables("map", mapped)

    def writer(self, task: Task) -> writing.Writer:
        return writing.Writer(task, self.output_format, self.group_by or [], self.partition_by)

    def map_to_output(self, task: Task, slices: list[Slice]) -> None:
        self.writer(task).write(self._mapped(task, slices, seen := Seen()), seen)

    def sample(self, task: Task, slices: list[Slice], partitions: int) -> list[bytes]:
        sent = self.grouping.sent(task, self._mapped(task, slices, Seen()))
        return exchange.boundaries(sent, self.grouping.keys, partitions)

    def map_to_shuffle(self, task: Task, slices: list[Slice], path: Path) -> int:
        sent = self.grouping.sent(task, self._mapped(task, slices, seen := Seen()))
        return exchange.send(task, sent, self.grouping.keys, seen, path)

    def reduce_runs(self, task: Task, runs: list[Segment]) -> None:
        schema, job, seen = exchange.seen_by_maps(runs).output.schema, self.set_up_job(task), Seen()

        def reduced() -> Tables:
            if schema is not None:
                plain = schemas.plain(schema)
                method = job.reduce if callable(job.reduce) else None
                if not (method or isinstance(self.grouping, Folding)):
                    yield seen.output.fitted(plain.empty_table())
                for table in self.grouping.groups(task, exchange.receive(task, runs), plain):
                    yield from _applied(task, "reduce", seen, method or (lambda rows: rows), table)
            yield from _applied(task, "reduce", seen, job.cleanup)

        self.writer(task).write(task.observe_tables("reduce", reduced()), seen)

    def unify(self, schemas: list[bytes]) -> bytes:
        orders = {tuple(Seen.of([each]).output.schema.names) for each in schemas}  # type: ignore[union-attr]
        unified = Seen.of(schemas)
        if len(orders) > 1 and isinstance(self.output_format, Text):
            one, other, *_ = map(list, orders)
            raise errors.BadInput(
                f"text has no header, and the job yields both {one} and {other}; "
                "give the columns one order, for example with `columns`"
            )
        return unified.packed()

    def fit(self, schemas: list[bytes], earlier: Source) -> bytes:
        seen = Seen.of([self.unify(schemas)])
        writing.fit(self.output_format, seen.output, self.partition_by, earlier)
        return seen.packed()

    def conform(self, task: Task, work: ConformWork) -> None:
        seen = Seen.of([work.schema])
        parts.conform(task, lambda source: self.writer(task).conform(source, seen), work)


def _fitted(task: Task, agreement: schemas.Agreement, table: pa.Table) -> pa.Table:
    try:
        return agreement.fitted(table)
    except errors.BadInput as error:
        path = task.context.input_path
        raise errors.BadInput(f"{error} (met in {path})" if path else str(error)) from None


def _applied(task: Task, phase: str, seen: Seen, method: Callable[..., Any], *data: Any) -> Tables:
    task.beat()
    try:
        for table in yielded.tables_in(method(*data)):
            task.beat()
            task.count(f"{phase}_output_records", len(table))
            if table.num_columns:
                yield _fitted(task, seen.output, table)
    except Exception as error:
        if data and task.context.input_path:
            error.add_note(f"in map, reading {task.context.input_path}")
        raise


def _first(tables: Tables, rows: int) -> Tables:
    for table in tables:
        yield table.slice(0, rows)
        if (rows := rows - len(table)) <= 0:
            return
