"""Shows progress on stderr, as bars on a terminal and as plain lines otherwise."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from asyncmr.base.units import format_size
from asyncmr.cli.common import format_time, say
from asyncmr.wire.api import LIGHT_KINDS, REJECT_COUNTERS, HeavyKey, JobStatus

_LINE_INTERVAL_S = 2.0
_SHOWN_STAGES = 6  # A loop may have thousands.


def _throttled() -> Callable[[str], None]:
    """Returns a function that prints a line at most every few seconds, and only if it changed."""
    last, at = "", time.monotonic()

    def tell(line: str) -> None:
        nonlocal last, at
        if line != last and time.monotonic() - at >= _LINE_INTERVAL_S:
            say(line)
            last, at = line, time.monotonic()

    return tell


@contextmanager
def transfer(label: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Shows a transfer's progress. Yields a function to call with the size of each piece."""
    if sys.stderr.isatty():
        from rich import console, progress

        columns = (
            progress.BarColumn(),
            progress.DownloadColumn(True),
            progress.TransferSpeedColumn(),
        )
        name = progress.TextColumn("{task.description}", markup=False)
        with progress.Progress(name, *columns, console=console.Console(stderr=True)) as bars:
            bar = bars.add_task(label, total=total)
            yield lambda size: bars.advance(bar, size)
        return
    done, tell = 0, _throttled()

    def advance(size: int) -> None:
        nonlocal done
        done += size
        tell(f"{label}: {format_size(done)}" + (f" of {format_size(total)}" if total else ""))

    yield advance


def _figures(status: JobStatus) -> list[str]:
    """Of a continuous job, whose stages come and go too fast to be shown."""
    own = status.counters["job"]
    figures = [f"{own['batches']:,} batch{'es' * (own['batches'] != 1)}"]
    figures += [] if status.lag is None else [f"lag {status.lag:,}"]
    figures += [] if status.watermark is None else [f"watermark {format_time(status.watermark)}"]
    figures += [f"{own[name]:,} {word}" for name, word in REJECT_COUNTERS.items() if own.get(name)]
    return figures


def summary(status: JobStatus) -> str:
    stages = [
        f"{s.name} {s.done}/{s.tasks} ({s.progress:.0%})"
        for s in status.stages
        if s.kind not in LIGHT_KINDS
    ][-_SHOWN_STAGES:]
    waiting = [f"waiting for {status.waiting_for}"] if status.waiting_for else []
    return ", ".join((_figures(status) if status.checkpoint else stages) + waiting) or status.state


@contextmanager
def job() -> Iterator[Callable[[JobStatus], None]]:
    """Shows a job's progress. Yields a function to call with each new status."""
    if not sys.stderr.isatty():
        tell = _throttled()
        yield lambda status: tell(summary(status))
        return
    from rich import console, progress

    columns = progress.BarColumn(), progress.TaskProgressColumn(), "{task.fields[tasks]}"
    name = progress.TextColumn("{task.description}", markup=False)
    with progress.Progress(name, *columns, console=console.Console(stderr=True)) as bars:
        shown = {-1: bars.add_task("starting", total=None, tasks="")}

        def show(status: JobStatus) -> None:
            if status.checkpoint:
                bars.update(shown[-1], description=summary(status), visible=True)
                return
            waiting = f"waiting for {status.waiting_for}" if status.waiting_for else "starting"
            is_idle = bool(status.waiting_for) or (status.started is None and not status.has_ended)
            bars.update(shown[-1], description=waiting, visible=is_idle)
            for index, stage in enumerate(status.stages):
                if stage.kind not in LIGHT_KINDS:
                    if index not in shown:
                        shown[index] = bars.add_task(stage.name, total=1, tasks="")
                    tasks = f"{stage.done}/{stage.tasks} tasks"
                    is_recent = index >= len(status.stages) - _SHOWN_STAGES
                    bars.update(
                        shown[index], completed=stage.progress, tasks=tasks, visible=is_recent
                    )

        yield show


def report(status: JobStatus, write: Callable[[str], None] = say) -> None:
    """Prints a job's state, counters, skew and warnings."""
    took = f" in {status.ended - status.submitted:.2f} s" if status.ended else ""
    write(f"job {status.id} ({status.name}) {status.state}{took}: {summary(status)}")
    for group, amounts in sorted(status.counters.items()):
        write(f"  {group}")
        for name, amount in sorted(amounts.items()):
            write(f"    {name}={amount}")
    _report_keys(status, write)
    _report_partitions(status, write)
    if status.watermark_held_by:
        write(f"  the watermark is held by {status.watermark_held_by}")
    if status.rejects:
        write(f"  bad and late records are kept in {status.rejects}")
    for warning in status.warnings:
        write(f"warning: {warning}")


def _of_stage(status: JobStatus, stage: int) -> str:
    """The words that tell a reduce stage from the job's others, if it has any."""
    if [each.kind for each in status.stages].count("reduce") == 1:
        return ""
    name = status.stages[stage].name
    is_ambiguous = [each.name for each in status.stages].count(name) > 1
    return f" of {name}" + f" (stage {stage})" * is_ambiguous


def _report_keys(status: JobStatus, write: Callable[[str], None]) -> None:
    by_stage: dict[int, list[HeavyKey]] = {}
    for key in status.heaviest_keys:
        if key.records > 1:
            by_stage.setdefault(key.stage, []).append(key)
    for stage, keys in sorted(by_stage.items()):
        listed = ", ".join(f"{key.key} ({key.records:,})" for key in keys)
        note = "; counted after the combiner" * keys[0].combined
        write(f"  heaviest keys{_of_stage(status, stage)}: {listed}{note}")


def _report_partitions(status: JobStatus, write: Callable[[str], None]) -> None:
    """Each stage numbers its own partitions, and only those of one stage can show skew."""
    sizes: dict[int, list[str]] = {}
    for each in status.heaviest_partitions:
        sizes.setdefault(each.stage, []).append(f"{each.partition} ({format_size(each.size)})")
    for stage, its_sizes in sorted(sizes.items()):
        if len(its_sizes) > 1:
            write(f"  heaviest partitions{_of_stage(status, stage)}: {', '.join(its_sizes)}")
