"""Trying a job on a sample in this process, with every pair in plain sight."""

import asyncio
import io
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import chdir, contextmanager
from itertools import groupby, islice
from pathlib import Path
from posixpath import join
from typing import IO, TYPE_CHECKING, Any

from asyncmr import aggregate, kernel
from asyncmr.base import compression, errors, paths
from asyncmr.client import submitting
from asyncmr.formats import Source
from asyncmr.formats.base import Pair
from asyncmr.jobs import bundle
from asyncmr.jobs.builtin_jobs import BUILTIN_JOBS
from asyncmr.jobs.job import Context, Job
from asyncmr.jobs.job_files import importable, job_in_file
from asyncmr.kernel.plain.keys import key_parts
from asyncmr.wire.tasks import add_counters
from asyncmr.worker.runner import failures
from asyncmr.worker.runner.files import external
from asyncmr.worker.runner.steps import combiner_check, python_step
from asyncmr.worker.runner.steps.flattening import steps_of
from asyncmr.worker.runner.steps.python_step import PythonStep

if TYPE_CHECKING:
    from asyncmr.client.blocking import Client

Sample = list[tuple[str, str | None, list[Pair]]]  # An input's name, a path, and its records.
_SHOWN_PAIRS = 5
_CHECKED_KEYS = 1000


def passes(
    reference: str, inputs: Any, options: dict[str, Any], records: int, client: "Client | None"
) -> bool:
    """Prints what each phase yields. A loop runs one round."""
    path, name = bundle.split_reference(submitting.checked_job(reference))
    side_files = asyncio.run(submitting.side_files(reference, options.pop("files", None))) or []
    named = inputs if isinstance(inputs, dict) else {"": inputs}
    named = named if client else paths.mapped(paths.as_local, named)
    file, links = Path(path).resolve(), {alias: os.path.abspath(p) for p, alias in side_files}
    with tempfile.TemporaryDirectory() as folder, chdir(folder), importable(file.parent):
        for alias, source in links.items():
            os.symlink(source, alias)
        with _explained():
            steps = steps_of(BUILTIN_JOBS.get(reference) or job_in_file(file, name), options)
        sample: Sample = []
        trial = _Trial()
        for step in steps:
            if not isinstance(step, PythonStep):
                raise errors.InvalidRequest("check takes Python jobs; try commands in a shell")
            step.check(list(named) if step is steps[0] else [""])
            for each, patterns in named.items() if step is steps[0] else ():
                sample += _sample(step, each, patterns, records, client)
            sample = [("", None, trial.run(step, sample))]
    return trial.is_sound


def _sample(
    step: PythonStep, name: str, patterns: list[str], records: int, client: "Client | None"
) -> Iterator[tuple[str, str, list[Pair]]]:
    for path in (found for pattern in patterns for found in _files(pattern, client)):
        with _open(path, client) as raw:
            shown = paths.display(path)
            source = Source(shown, compression.inflated(raw, path), encoding=step.settings.encoding)
            taken = list(islice(step.format_of(name).read(source), records))
        yield name, shown, taken
        if not (records := records - len(taken)):
            return


def _files(pattern: str, client: "Client | None") -> Iterator[str]:
    if not client or paths.is_external(pattern):
        yield from (file.path for file in external.list_input(pattern, []) if file.size)
        return
    if not (matches := client.glob(pattern)):
        raise errors.NotFound(f"the input {pattern} does not exist")
    for path in matches:
        if (status := client.stat(path)).type == "directory":
            for entry in client.ls(path):
                yield from (
                    () if paths.is_hidden(entry.name) else _files(join(path, entry.name), client)
                )
        elif getattr(status, "size", 0):
            yield path


def _open(path: str, client: "Client | None") -> IO[bytes]:
    if client and not paths.is_external(path):
        return client.open(path)
    return io.BufferedReader(external.open_input(path))  # type: ignore[type-var]


@contextmanager
def _explained(
    phase: str = "", call: kernel.Applied | None = None, path: str | None = None
) -> Iterator[None]:
    try:
        yield
    except errors.Error:
        raise
    except Exception as error:
        place = failures.place(phase, call.record, path) if call and call.record else ""
        raise failures.TaskError(failures.user_traceback(error) + place) from None


def _show(title: str, pairs: list[Pair]) -> None:
    print(f"{title}: {len(pairs):,}")
    for key, value in pairs[:_SHOWN_PAIRS]:
        print(f"  {failures.shown(key)}\t{failures.shown(value)}")


def _grouped(pairs: list[Pair], secondary: bool = False) -> list[tuple[Any, list[Any]]]:
    keyed = sorted(
        ((*key_parts(key, secondary)[:2], key, v) for key, v in pairs), key=lambda e: e[0]
    )
    groups = (list(group) for _, group in groupby(keyed, lambda entry: entry[0][: entry[1]]))
    return [(g[0][2][0] if secondary else g[0][2], [entry[3] for entry in g]) for g in groups]


class _Trial:
    def __init__(self) -> None:
        self.is_sound = True
        self._totals: dict[str, dict[str, int]] = {}

    def run(self, step: PythonStep, sample: Sample) -> list[Pair]:
        print(f"== {step.settings.name}")
        _show("input records", [record for _, _, records in sample for record in records])
        pairs: list[Pair] = []
        with self._task(step, "map", pairs) as job:
            for name, path, records in sample:
                job.context.input_name, job.context.input_path = name or None, path
                pairs += _applied("map", python_step.mapper_of(job, name), records, path)
        if step.plan().shuffles:
            pairs = self._reduce(step, self._combine(step, pairs))
        with _explained():
            step.output_format.write(io.BytesIO(), iter(pairs)) if pairs else None
        return pairs

    @contextmanager
    def _task(self, step: PythonStep, phase: str, pairs: list[Pair]) -> Iterator[Job]:
        with _explained():
            job = step.instantiate(Context(phase=phase, reducers=1, totals=dict(self._totals)))
            job.setup()
        yield job
        pairs += _applied("cleanup", lambda *_: job.cleanup(), [(None, None)])
        _show(f"{phase} output", pairs)
        add_counters(self._totals, job.context._counters)
        for group, amounts in job.context._counters.items():
            print(f"counters of {group}:", *(f"{name}={n}" for name, n in amounts.items()))

    def _combine(self, step: PythonStep, pairs: list[Pair]) -> list[Pair]:
        job = step.instantiate(Context(reducers=1, totals=dict(self._totals)))
        if not (combine := python_step.combiner_of(job)):
            return pairs
        with _explained():
            groups = _grouped(pairs)
            job.setup()
        if job.reduce is aggregate.count:
            groups = [(key, [len(values)]) for key, values in groups]
        combined = _applied(
            "combine", combine, [(k, iter(v)) for k, v in _copy(groups)], same_key=True
        )
        _show("combine output", combined)
        if combiner_check.is_needed(job):
            heaviest = sorted(groups, key=lambda group: -len(group[1]))
            fault = combiner_check.find_fault(job, heaviest, _CHECKED_KEYS)
            tried = min(_CHECKED_KEYS, sum(len(values) > 1 for _, values in groups))
            print(
                fault or f"the combiner keeps the answer for the {tried} keys with several values"
            )
            self.is_sound &= not fault
        return combined

    def _reduce(self, step: PythonStep, mapped: list[Pair]) -> list[Pair]:
        with _explained():
            keyed = mapped if step.has_reducer() else [(pair[0], pair) for pair in mapped]
            groups = _grouped(keyed, step.settings.secondary_sort)
        pairs: list[Pair] = []
        with self._task(step, "reduce", pairs) as job:
            pairs += _applied(
                "reduce", python_step.reducer_of(job), [(k, iter(v)) for k, v in groups]
            )
        return pairs


def _copy(value: Any) -> Any:
    return kernel.unpack_value(kernel.pack_value(value))


def _applied(
    phase: str,
    function: Any,
    records: Iterable[Pair],
    path: str | None = None,
    same_key: bool = False,
) -> list[Pair]:
    call = kernel.Applied(function, records, same_key)
    with _explained(phase, call, path):
        return [_copy(pair) for pair in call]
