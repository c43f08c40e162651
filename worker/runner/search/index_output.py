"""Writes a task's pairs as files that the shards of an index take in when the job commits."""

import io
import secrets
import shutil
from collections import defaultdict
from collections.abc import Iterator
from typing import IO, Any

from msgspec.msgpack import decode, encode
from msgspec.structs import replace

from asyncmr.base import limits
from asyncmr.base.errors import InvalidRequest
from asyncmr.formats import Csv
from asyncmr.formats.base import Pair
from asyncmr.jobs.builtin_jobs import Index
from asyncmr.search import documents
from asyncmr.search.api import IndexSettings
from asyncmr.search.documents import Change
from asyncmr.search.engine import Engine, files_of
from asyncmr.search.fields import Fields
from asyncmr.search.messages import PART, Part
from asyncmr.wire.tasks import Written
from asyncmr.worker.runner.files import task_files
from asyncmr.worker.runner.steps.base import Step
from asyncmr.worker.runner.steps.job_step import JobStep
from asyncmr.worker.runner.steps.parts import Sink
from asyncmr.worker.runner.task import Task

_DELIVERY_BYTES = 4 * limits.MIB  # Each becomes one entry of a shard's log.
_CHANGE_COST_BYTES = 150  # What Python needs for one, beside its data.


def ending(last: Step) -> list[Step]:
    """Return the steps that take the place of a job's last one."""
    if getattr(last.job, "subdirectory", None) or not isinstance(last, JobStep):
        raise InvalidRequest(
            f"{last.settings.name} writes lines or subdirectories, and not documents"
        )
    # Whatever the class says of its files does not hold for an index's.
    last.settings = replace(last.settings, compression="none", replication=None)
    is_csv = any(isinstance(format_, Csv) for format_ in last.input_formats.values())
    last.output_format = _Documents(last.job is Index, is_csv)
    return [last]


class _Documents(Sink):
    def __init__(self, is_built_in: bool, is_csv: bool) -> None:
        self._is_built_in = is_built_in
        self._is_csv = is_csv

    def take(self, task: Task, pairs: Iterator[Pair]) -> None:
        settings = decode(task.launch.job.output_layout, type=IndexSettings)
        fields, held_bytes = Fields(settings), 0
        held = defaultdict[int, dict[str, bytes | None]](dict)
        most_bytes = _DELIVERY_BYTES if task.launch.is_continuous else task.settings.memory // 2
        names: set[str] = set()
        for given_id, value in pairs:
            change: Change = documents.checked_id(given_id), None
            if value is not None:
                change = documents.packed(given_id, value := self._document(fields, value))
                documents.check(fields, change)
                names.update(value if type(value) is dict and len(names) < 1000 else fields.by_name)
            held[documents.shard_of(change[0], settings.shards)][change[0]] = change[1]
            task.count("documents_deleted" if value is None else "documents_added", 1)
            held_bytes += documents.size_of(change) + _CHANGE_COST_BYTES
            if held_bytes > most_bytes:
                _store(task, fields, held)
                held_bytes = 0
        _store(task, fields, held)
        task.warnings.extend(_unindexed(fields, names))

    def _document(self, fields: Fields, value: Any) -> Any:
        """The built-in job does not know the index, so its values are fitted to it here."""
        if not self._is_built_in:
            return value
        if isinstance(value, str):
            if len(fields.texts) != 1:
                raise InvalidRequest("say which field takes the text, with -p field=NAME")
            return {fields.texts[0].name: value}
        document = {}
        for given, cell in value.items():
            field = fields.by_name.get(given) or fields.alike(given)
            if not field or (field.name != given and field.name in value):
                document[given] = cell
            elif not self._is_csv:
                document[field.name] = cell
            elif cell:  # CSV has only text.
                document[field.name] = field.parsed(cell)
        return document


def _unindexed(fields: Fields, names: set[str]) -> Iterator[str]:
    """Warn of the names in a task's documents that were probably meant to be indexed."""
    if names and names.isdisjoint(field.name for field in fields.declared):
        yield f"a task's documents had none of the index's fields, only {sorted(names)!r:.200}"
    for name in names - fields.by_name.keys():
        if (field := fields.alike(name)) and field.name not in names:
            yield f"the field {name!r} is stored but not indexed; the index has {field.name!r}"


def _store(task: Task, fields: Fields, held: dict[int, dict[str, bytes | None]]) -> None:
    while held:
        shard, changes = held.popitem()
        if task.launch.is_continuous:
            _write(task, shard, "changes", io.BytesIO(encode(list(changes.items()))))
        else:
            _build(task, fields, shard, changes)


def _build(task: Task, fields: Fields, shard: int, changes: dict[str, bytes | None]) -> None:
    def with_progress() -> Iterator[Change]:
        for change in changes.items():
            task.heartbeats += 1
            yield change

    (folder := task.scratch_path()).mkdir()
    engine, origin = Engine(folder, fields, task.settings.memory // 2), secrets.token_hex(16)
    engine.apply(with_progress(), origin)
    engine.rest()
    segments = engine.meta()["segments"]
    for name in files_of(segments):
        with (folder / name).open("rb") as file:
            _write(task, shard, name, file)
    _write(task, shard, PART, io.BytesIO(encode(Part(origin, list(changes), segments))))
    shutil.rmtree(folder)


def _write(task: Task, shard: int, name: str, content: IO[bytes]) -> None:
    written = Written(name, 0, summary=encode(shard))
    with task_files.create_output(task, written, may_inline=task.launch.is_continuous) as file:
        shutil.copyfileobj(content, file, limits.MIB)
    task.written.append(written)
    task.count("output_bytes", written.size)
