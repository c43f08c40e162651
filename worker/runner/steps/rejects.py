"""Sets bad records and files aside, up to the job's limits, and a continuous job's late ones."""

import traceback
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import IO, Any

from asyncmr import kernel
from asyncmr.base import errors, paths
from asyncmr.formats.json_lines import to_json
from asyncmr.kernel.plain.applied import returned
from asyncmr.wire.tasks import Written
from asyncmr.worker.runner.files import task_files
from asyncmr.worker.runner.task import Task

Function = Callable[[Any, Any], Iterable[Any] | None]
_UNCHANGING = {str, int, float, bytes, bool, type(None)}
_RECORD_CHARACTERS = 10_000
_WARNED_FILES = 3


class Rejects:
    """Collects one task's bad records, and saves them as its share of the `_rejects` file."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._count = self._late_count = self._file_count = 0

    @cached_property
    def _spool(self) -> IO[bytes]:
        return self._task.scratch_path().open("w+b")

    def add(self, path: str, offset: Any, error: str, record: Any) -> None:
        self._count += 1
        self._task.bad_records += 1
        allowed, text = self._task.settings.max_bad_records, str(record)[:_RECORD_CHARACTERS]
        place = " ".join(f"{name} {at!r:.80}" for name, at in self._place(offset).items())
        described = f"{path} at {place}: {error:.400}"
        if self._count > allowed:
            raise errors.BadInput(
                f"more than {allowed:,} records are bad (max_bad_records); the last is in "
                f"{described}\nrecord {text!r:.400}"
            ) from None
        if self._count == 1:
            self._task.warnings.append(f"a task's first bad record was set aside from {described}")
        self._keep(path, offset, error, text)

    def add_file(self, path: str, error: str) -> None:
        self._file_count += 1
        if self._file_count <= _WARNED_FILES:
            cause = error if path in error else f"{path}: {error}"
            self._task.warnings.append(f"a file was set aside whole: {cause:.400}")
        entry = {"file": path, "offset": None, "error": error, "record": None}
        self._spool.write(to_json(entry) + b"\n")

    def add_late(self, path: str | None, offset: Any, time: float, record: Any) -> None:
        self._late_count += 1
        error = f"late: a window that has the time {time} has closed"
        self._keep(path, offset, error, str(record)[:_RECORD_CHARACTERS])

    def _keep(self, path: str | None, offset: Any, error: str, text: str) -> None:
        place = self._place(offset if isinstance(offset, int | str) else repr(offset))
        self._spool.write(to_json({"file": path, **place, "error": error, "record": text}) + b"\n")

    def _place(self, offset: Any) -> dict[str, Any]:
        if position := self._task.record_position:
            return dict(zip(("partition", "offset"), position(), strict=True))
        return {"offset": offset}

    def guarded(self, function: Function) -> Function:
        """Wrap `map`, so that a record on which it raises is set aside and yields no pairs."""

        def map_or_reject(key: Any, value: Any) -> list[Any]:
            try:
                return [_as_yielded(pair) for pair in returned(function(key, value) or ())]
            except (MemoryError, *errors.MACHINE_ERRORS):
                raise
            except Exception as error:
                self.add(self._task.context.input_path or "", key, summary_of(error), value)
                return []

        return map_or_reject

    def save(self) -> None:
        task = self._task
        task.count("bad_records", self._count)
        if self._late_count:
            task.count("late_records", self._late_count)
        if self._file_count:
            task.count("bad_files", self._file_count)
        if (self._count or self._late_count or self._file_count) and not task.is_sample:
            written = Written(paths.REJECTS, 0)
            with task_files.create_output(task, written) as file, self._spool as spool:
                spool.seek(0)
                file.writelines(spool)
            task.written.append(written)


def summary_of(error: Exception) -> str:
    return traceback.format_exception_only(error)[-1].strip()


def _as_yielded(pair: Any) -> Any:
    """Copy a mutable value, which the job may change while its pair is held back."""
    if type(pair) is tuple and len(pair) == 2 and type(pair[1]) not in _UNCHANGING:
        return pair[0], kernel.unpack_value(kernel.pack_value(pair[1]))
    return pair
