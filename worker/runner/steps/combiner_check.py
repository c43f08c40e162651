"""Detects a combiner that changes the answer, by trying it on regroupings of real values."""

import copy
import math
import os
import reprlib
import select
import signal
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

from asyncmr.aggregate import Aggregate
from asyncmr.jobs.job import Job

_VALUES = 200
_WAIT_S = 1.0


def is_needed(job: Job) -> bool:
    """Whether the job combines with code of its own, rather than with a built-in aggregate."""
    is_own = type(job.reduce).__module__ != Aggregate.__module__
    return bool(job.combine) or (isinstance(job.reduce, Aggregate) and is_own)


def find_fault(job: Job, groups: Iterable[tuple[Any, Iterable[Any]]], keys: int) -> str | None:
    """Describe the first fault in the first `keys` groups with several values, if any."""
    samples = ((key, list(islice(values, _VALUES))) for key, values in groups)
    plural = (sample for sample in samples if len(sample[1]) > 1)
    faults = (_fault_at(job, *sample) for sample in islice(plural, keys))
    return next(filter(None, faults), None)


def _fault_at(job: Job, key: Any, values: list[Any]) -> str | None:
    def pairs(function: Callable[..., Any], given: list[Any]) -> list[Any]:
        return [copy.deepcopy(pair) for pair in function(key, iter(copy.deepcopy(given))) or ()]

    def combined(given: list[Any]) -> list[Any]:
        if declared:
            return [declared.fold(iter(copy.deepcopy(given)))]
        return [value for _, value in pairs(job.combine, given)]

    def outcome(regroup: Callable[[], list[Any]]) -> Any:
        try:
            if declared:
                return [(key, declared.finish(declared.merge(iter(regroup()))))]
            return pairs(job.reduce or job.combine, regroup())
        except Exception as error:
            return error

    declared, half = job.reduce if isinstance(job.reduce, Aggregate) else None, len(values) // 2
    expected, again = (outcome(lambda: combined(values) if declared else values) for _ in range(2))
    if not _alike(expected, again):
        return None  # It keeps state or draws at random, so a difference would prove nothing.
    regroupings = [
        lambda: combined(values[:1]) + combined(values[1:]),
        lambda: combined(values[:half]) + combined(values[half:]),
    ]
    if not declared:  # An aggregate's states never meet its values.
        regroupings += [
            lambda: combined(values[:-1]) + values[-1:],
            lambda: combined(combined(values)),
        ]
    for regroup in regroupings:
        if not _alike(expected, got := outcome(regroup)):
            if declared:
                return (
                    f"the aggregate gives {_shown(expected)} for the key {reprlib.repr(key)}, "
                    f"but {_shown(got)} when its values are folded in two parts"
                )
            return (
                f"the combiner changes the answer for the key {reprlib.repr(key)}: reduce gives "
                f"{_shown(expected)} without it, and {_shown(got)} with it"
            )
    return None


def _shown(result: Any) -> str:
    is_single = isinstance(result, list) and len(result) == 1
    return f"{result[0][-1] if is_single else result!r:.200}"


def _alike(a: Any, b: Any) -> bool:
    """Whether two results are equal, allowing for floats that were added in another order."""
    if isinstance(a, float) and isinstance(b, float):
        return math.isclose(a, b, rel_tol=1e-9, abs_tol=1e-9) or (math.isnan(a) and math.isnan(b))
    if isinstance(a, list | tuple) and isinstance(b, list | tuple):
        return len(a) == len(b) and all(map(_alike, a, b))
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(_alike(a[name], b[name]) for name in a)
    if hasattr(a, "tolist") and hasattr(b, "tolist"):  # Arrays do not compare as one value.
        return _alike(a.tolist(), b.tolist())
    return bool(a == b) or repr(a) == repr(b)


@contextmanager
def in_background(check: Callable[[], str | None], warnings: list[str]) -> Iterator[None]:
    """Run the check in a forked child, where it cannot touch the job's state, counters or log."""
    reading, writing = os.pipe()
    sys.stdout.flush()
    if (pid := os.fork()) == 0:
        try:
            for descriptor in 1, 2:
                os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
            os.write(writing, (check() or "").encode(errors="backslashreplace"))
        finally:
            os._exit(0)
    os.close(writing)
    try:
        yield
        if select.select([reading], [], [], _WAIT_S)[0] and (fault := os.read(reading, 4096)):
            warnings.append(fault.decode(errors="replace"))
    finally:
        os.close(reading)
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
