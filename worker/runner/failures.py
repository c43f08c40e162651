"""Turns a task's exception into a failure report: whose fault it is, and what to tell the user."""

import re
import reprlib
import traceback
from pathlib import Path
from typing import Any

import asyncmr
from asyncmr import storage, worker
from asyncmr.base import errors, paths
from asyncmr.base.errors import NoSpace
from asyncmr.wire.tasks import PlanWork, TaskFailure
from asyncmr.worker.runner.sorting.fetch import FetchFailed
from asyncmr.worker.runner.task import Task
from asyncmr.worker.shuffle import DamagedRun

_MESSAGE_CHARACTERS = 16_000
_OWN_CODE = (
    *(str(Path(package.__file__ or "").parent) + "/" for package in (asyncmr, storage, worker)),
    "asyncmr/kernel/",
    "<frozen ",
)
_SHIPPED_FOLDER = re.compile(r'(?<=")[^"\n]*/jobs/[^/]+/code/')


class TaskError(errors.Error):
    """The user's program failed. The message is complete, so no traceback is added to it."""

    code = "task_error"


def printable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def shown(value: Any) -> str:
    """A repr that is short enough for an error message."""
    shortener = reprlib.Repr()
    shortener.maxstring = shortener.maxother = 400
    shortener.maxdict = shortener.maxlist = shortener.maxtuple = 20
    return shortener.repr(value)


def explain(error: BaseException, task: Task) -> TaskFailure:
    failure = _classify(error, task)
    message = paths.without_passwords(printable(failure.message))
    if len(message) > _MESSAGE_CHARACTERS:
        half = _MESSAGE_CHARACTERS // 2
        message = f"{message[:half]}\n[...]\n{message[-half:]}"
    failure.message = message
    return failure


def _classify(error: BaseException, task: Task) -> TaskFailure:
    if isinstance(error, FetchFailed):
        return TaskFailure("machine", "fetch_failed", str(error), error.lost, error.unreachable)
    if isinstance(error, DamagedRun) and error.attempt:
        return TaskFailure("machine", "fetch_failed", str(error), [error.attempt])
    if isinstance(error, errors.MACHINE_ERRORS):
        return TaskFailure("machine", error.code, str(error))
    if isinstance(error, OSError) and error.errno in NoSpace.ERRNOS:
        return TaskFailure("machine", NoSpace.code, f"no space left on the worker's disk: {error}")
    if isinstance(error, errors.BadInput) or (isinstance(error, errors.Error) and _is_ours(error)):
        return TaskFailure(
            "user" if isinstance(error, TaskError) else "job", error.code, str(error)
        )
    summary = user_traceback(error)
    if isinstance(error, OSError) and not _has_user_frames(error):
        return TaskFailure("machine", "io_error", summary)
    is_loading = isinstance(task.launch.work, PlanWork)
    return TaskFailure(
        "job" if is_loading else "user", TaskError.code, summary + _current_record(task)
    )


def _is_ours(error: BaseException) -> bool:
    return traceback.extract_tb(error.__traceback__)[-1].filename.startswith(_OWN_CODE)


def _has_user_frames(error: BaseException) -> bool:
    frames = traceback.extract_tb(error.__traceback__)
    library = str(Path(traceback.__file__).parent)
    return any(not frame.filename.startswith((*_OWN_CODE, library)) for frame in frames)


def user_traceback(error: BaseException) -> str:
    """The traceback without asyncmr's own frames, and with the user's own file names."""
    report = traceback.TracebackException.from_exception(error)
    link: traceback.TracebackException | None = report
    while link:
        link.stack[:] = [frame for frame in link.stack if not frame.filename.startswith(_OWN_CODE)]
        link = link.__cause__ or link.__context__
    return _SHIPPED_FOLDER.sub("", "".join(report.format())).rstrip()


def _current_record(task: Task) -> str:
    for name, call in reversed(task.calls):
        if call.record is not None:
            return _describe_record(name, call.record, task.context.input_path)
    return ""


def _describe_record(phase: str, record: tuple[Any, Any], path: str | None) -> str:
    key, value = record
    if phase != "map":
        return f"\nin {phase}, at key {shown(key)}"
    at = f"{'offset' if path and type(key) is int else 'key'} {shown(key)}"
    return f"\nin map, reading {path or 'the step before'} at {at}, record {shown(value)}"
