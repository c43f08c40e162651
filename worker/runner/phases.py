"""The plan, scan, map, reduce and unify tasks. Each leaves the user's code to its `Step`."""

import time
from collections import deque
from collections.abc import Callable
from itertools import pairwise
from posixpath import join
from typing import Any

from msgspec.structs import replace

from asyncmr.base import compression, errors, paths, units
from asyncmr.base.errors import InvalidRequest
from asyncmr.formats import Parquet
from asyncmr.formats.base import splitting_of
from asyncmr.jobs import datasets
from asyncmr.wire.tasks import Hidden, Plan, ScanWork, Slice, TaskResult, UnifyWork
from asyncmr.worker import shuffle
from asyncmr.worker.runner import failures
from asyncmr.worker.runner.files import external, task_files
from asyncmr.worker.runner.steps.base import Step
from asyncmr.worker.runner.steps.rejects import Rejects, summary_of
from asyncmr.worker.runner.task import Task

_KEY_CHARACTERS = 4000  # The coordinator keeps five keys for each reducer.


def plan(task: Task, name: str, steps: list[Step], lock: str) -> TaskResult:
    """Check the job, list its inputs outside the cluster, and describe its steps."""
    job = task.launch.job
    for number, step in enumerate(steps, 1):
        try:
            step.check([name for name, _ in job.request.named_inputs()] if number == 1 else [""])
        except InvalidRequest as error:
            where = f"in step {number} of {len(steps)} ({step.settings.name}): " * (len(steps) > 1)
            raise InvalidRequest(f"{where}{error}") from None
    if paths.is_within(job.output, paths.RESULTS) and isinstance(steps[-1].output_format, Parquet):
        raise InvalidRequest("Parquet's part files cannot be joined; give the job an output")
    plans = [step.plan() for step in steps]
    settings, earlier = plans[-1].settings, None
    if not paths.resource_of(job.output):
        datasets.check_options(settings, steps[-1].has_subdirectories())
    if plans[0].settings.max_bad_files and (plans[0].divides_itself or plans[0].copies):
        raise InvalidRequest(f"{name} divides its input itself, so max_bad_files cannot apply")
    if continuous := steps[0].continuous_plan(task):
        return TaskResult(plan=Plan(plans, {}, name=name, continuous=continuous, lock=lock))
    patterns = filter(paths.is_external, job.request.inputs())
    skipped: list[str] = []
    inputs = {pattern: external.list_input(pattern, skipped) for pattern in patterns}
    for hidden in job.hidden, Hidden.of(skipped):
        _report_hidden(task, hidden)
    if job.has_external_output:
        read = [file.path for files in inputs.values() for file in files]
        read += [*inputs, *(shipped.file.path for shipped in job.side_files)]
        earlier = external.prepare_output(job, settings, read)
    return TaskResult(plan=Plan(plans, inputs, name=name, earlier_part=earlier, lock=lock))


def _report_hidden(task: Task, hidden: Hidden) -> None:
    if hidden.count:
        task.count("hidden_files_skipped", hidden.count)
    if hidden.example:
        task.warnings.append(
            f"{hidden.example} is not read, nor is any other name that starts with _ or a dot; "
            "to read such a file, give its own path as an input"
        )


def scan(task: Task, step: Step, work: ScanWork) -> TaskResult:
    task.total_bytes, found, rejects = sum(piece.size for piece in work.slices), [], Rejects(task)
    for whole in work.slices:
        if not work.checks:
            found += _cut(task, step, whole, work.split_bytes)
        elif problem := _why_unreadable(task, step, whole):
            rejects.add_file(paths.display(whole.path), problem)
        else:
            is_scanned = splitting_of(step.format_of(whole.input), task.settings.encoding) == "scan"
            is_large = whole.size > work.split_bytes and not compression.codec_of(whole.path)
            found += (
                _cut(task, step, whole, work.split_bytes) if is_scanned and is_large else [whole]
            )
    if work.checks:
        rejects.save()
    return TaskResult(slices=found)


def _cut(task: Task, step: Step, whole: Slice, split_bytes: int) -> list[Slice]:
    """Cut a file into slices of about `split_bytes`, each starting where a record starts."""
    format_, edges = step.format_of(whole.input), [0]
    with task_files.open_source(task, whole, format_._reads_ahead) as source:
        source._set_aside = lambda *_: None  # The maps will meet the bad records again.
        for offset in format_.record_starts(source):
            if offset >= edges[-1] + split_bytes:
                edges.append(offset)
    return [replace(whole, start=start, end=end) for start, end in pairwise([*edges, whole.end])]


def _why_unreadable(task: Task, step: Step, whole: Slice) -> str:
    """A file with more bad records than the whole job may have is unreadable too."""
    allowed = iter(range(task.settings.max_bad_records))

    def count_bad(path: str, offset: Any, error: str, record: Any) -> None:
        if next(allowed, None) is None:
            raise errors.BadInput(f"{path} at offset {offset}: {error}")

    format_ = step.format_of(whole.input)
    try:
        with task_files.open_source(task, whole, format_._reads_ahead) as source:
            source._set_aside, source._warn = count_bad, lambda _: None
            deque(step.records_in(format_, source), 0)
    except errors.BadInput as error:
        return str(error)
    except (errors.Error, OSError, MemoryError):  # These say nothing of the file.
        raise
    except Exception as error:  # From a user's own format.
        return summary_of(error)
    return ""


def unify(task: Task, step: Step, work: UnifyWork) -> TaskResult:
    for piece in work.slices:
        # It is read from a copy, whose path ends as its own does.
        output, _, within = piece.path.partition(f".asyncmr-{task.launch.job.id}/earlier/")
        own = join(task.launch.job.output, within) if within else output.removeprefix(paths.EARLIER)
        name = paths.display(own)
        with task_files.open_source(task, piece, reads_ahead=False, name=name) as source:
            try:
                return TaskResult(schema=step.fit(work.schemas, source))
            except (ValueError, errors.BadInput) as error:
                raise errors.Conflict(
                    f"the job's parts do not fit {name}: {error}. To change a schema, replace all "
                    "parts at once, with overwrite or by listing their partitions"
                ) from None
    return TaskResult(schema=step.unify(work.schemas))


def run_map(task: Task, step: Step, slices: list[Slice]) -> TaskResult:
    task.total_bytes = sum(piece.size for piece in slices)
    task.count("input_bytes", task.total_bytes)
    if slices:
        task_files.begin_reading(task, slices[0])
    if not task.launch.partitions:
        step.map_to_output(task, slices)
        return TaskResult()
    path = task.job_directory / (task.launch.attempt + shuffle.SUFFIX)
    return TaskResult(digest=step.map_to_shuffle(task, slices, path))


def run_reduce(
    task: Task, step: Step, fetch: Callable[[Task], list[shuffle.Segment]]
) -> TaskResult:
    started = time.monotonic()
    runs = fetch(task)
    result = TaskResult(shuffle_s=time.monotonic() - started)
    task.total_bytes = sum(run.size for run in runs)
    step.reduce_runs(task, runs)
    task.count("shuffle_bytes", task.total_bytes)
    result.heaviest = [(count, _shown_key(key)) for count, key in task.heaviest]
    return result


def _shown_key(key: Any) -> str:
    return failures.printable(units.shortened(repr(key), _KEY_CHARACTERS))
