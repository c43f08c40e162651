"""The plan, scan, map and reduce tasks. Each leaves the user's code to its `Step`."""

import time
from collections.abc import Callable
from itertools import pairwise

from msgspec.structs import replace

from asyncmr.base import paths
from asyncmr.base.errors import InvalidRequest
from asyncmr.formats import Parquet
from asyncmr.wire.tasks import Hidden, Plan, Slice, TaskResult
from asyncmr.worker import shuffle
from asyncmr.worker.runner import failures
from asyncmr.worker.runner.files import external, task_files
from asyncmr.worker.runner.steps.base import Step
from asyncmr.worker.runner.task import Task


def plan(task: Task, name: str, steps: list[Step]) -> TaskResult:
    """Check the job, list its inputs outside the cluster, and describe its steps."""
    job = task.launch.job
    for step in steps:
        step.check([name for name, _ in job.request.named_inputs()] if step is steps[0] else [""])
    if paths.is_within(job.output, paths.RESULTS) and isinstance(steps[-1].output_format, Parquet):
        raise InvalidRequest("Parquet's part files cannot be joined; give the job an output")
    plans = [step.plan() for step in steps]
    if continuous := steps[0].continuous_plan(task):
        return TaskResult(plan=Plan(plans, {}, name=name, continuous=continuous))
    patterns = filter(paths.is_external, job.request.inputs())
    skipped: list[str] = []
    inputs = {pattern: external.list_input(pattern, skipped) for pattern in patterns}
    for hidden in job.hidden, Hidden.of(skipped):
        _report_hidden(task, hidden)
    if job.has_external_output:
        read = [file.path for files in inputs.values() for file in files]
        read += [*inputs, *(shipped.file.path for shipped in job.side_files)]
        external.destination(job).prepare(steps[-1].settings.overwrite, read)
    return TaskResult(plan=Plan(plans, inputs, name=name))


def _report_hidden(task: Task, hidden: Hidden) -> None:
    if hidden.count:
        task.count("hidden_files_skipped", hidden.count)
    if hidden.example:
        task.warnings.append(
            f"{hidden.example} is not read, nor is any other name that starts with _ or a dot; "
            "to read such a file, give its own path as an input"
        )


def scan(task: Task, step: Step, whole: Slice, split_bytes: int) -> TaskResult:
    """Cut a file into slices of about `split_bytes`, each starting where a record starts."""
    task.total_bytes, edges = whole.size, [0]
    format_ = step.format_of(whole.input)
    with task_files.open_source(task, whole, format_._reads_ahead) as source:
        source._set_aside = lambda *_: None  # The maps will meet the bad records again.
        for offset in format_.record_starts(source):
            if offset >= edges[-1] + split_bytes:
                edges.append(offset)
    ends = pairwise([*edges, whole.end])
    return TaskResult(slices=[replace(whole, start=start, end=end) for start, end in ends])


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
    result.heaviest = [(count, failures.printable(f"{key!r:.200}")) for count, key in task.heaviest]
    return result
