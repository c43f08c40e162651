"""Finds what is wrong with the cluster, and says what to do about it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise

from msgspec import Struct

from asyncmr.base import limits
from asyncmr.continuous.api import Sample
from asyncmr.coordinator.core import Coordinator
from asyncmr.wire.api import ClusterStatus, Health, WorkerStatus
from asyncmr.wire.users import User

_NAMED = 5
_BACKLOG_S = 60
_BACKLOG_SAMPLES = 3  # A job that was idle has no rate yet, so one sample proves nothing.
_GROWTH_SAMPLES = 12


class Problem(Struct):
    """In both texts, a command is between backticks."""

    what: str
    advice: str = ""  # Empty if `what` includes it.
    is_grave: bool = False  # Data cannot be read, or work cannot go on.
    job: str | None = None


class Check(Struct):
    topic: str
    summary: str  # What to show if there are no problems.
    problems: list[Problem]


async def run(
    coordinator: Coordinator, user: User, cluster: ClusterStatus, health: Health
) -> list[Check]:
    return [
        Check("Workers", f"{len(cluster.workers):,} connected.", list(_workers(cluster.workers))),
        Check("Copies", "Every block has its copies.", list(_copies(coordinator, health))),
        _shards(coordinator, user),
        _standbys(coordinator, cluster),
        await _continuous_jobs(coordinator, user),
    ]


def _some(names: list[str]) -> str:
    return ", ".join(names[:_NAMED]) + f" and {len(names) - _NAMED:,} more" * (len(names) > _NAMED)


def _workers(workers: list[WorkerStatus]) -> Iterator[Problem]:
    live = [worker for worker in workers if worker.state == "live"]
    if not live:
        advice = "Start one with `asyncmr worker --coordinator URL`."
        yield Problem("No worker is in service.", advice, is_grave=True)
    for what, found, advice in (
        (
            "Dead",
            [worker for worker in workers if worker.state == "dead"],
            "Start each again. If one is gone for good, run `asyncmr admin forget NAME`.",
        ),
        (
            "Not connected",
            [worker for worker in workers if worker.state == "away"],
            "A worker that runs reconnects by itself. Check its process and the network.",
        ),
        (
            "Avoided, since tasks failed there and succeeded elsewhere",
            [worker for worker in live if worker.avoided],
            "Read the logs of the failed attempts. Each is tried again within five minutes.",
        ),
        (
            "Out of space",
            [worker for worker in live if worker.free_bytes < limits.DEFAULT_BLOCK_BYTES],
            "Delete files and run `asyncmr fs trash --empty`, or add a disk or a worker.",
        ),
    ):
        if found:
            yield Problem(f"{what}: {_some([worker.name for worker in found])}.", advice)
    for worker in workers:
        for warning in worker.warnings:
            yield Problem(f"{worker.name}: {warning}.", "The worker's log has more.")


def _copies(coordinator: Coordinator, health: Health) -> Iterator[Problem]:
    if health.missing_blocks:
        yield Problem(
            f"Blocks without a live copy: {health.missing_blocks:,}.",
            "Bring back the workers or disks that held them. If those are gone for good, write "
            "what is listed below again, or delete it.",
            is_grave=True,
        )
    if health.under_replicated_blocks:
        yield Problem(
            f"Blocks with too few copies: {health.under_replicated_blocks:,}.",
            f"They are copied once a worker has been gone for "
            f"{coordinator.config.repair_delay_s:g} s. If the number does not fall, start or add "
            "a worker, or forget a dead one.",
        )
    for warning in coordinator.blocks.warnings():
        what, _, advice = f"{warning}.".partition(". ")
        yield Problem(f"Warning: {what.removesuffix('.')}.", advice)


def _shards(coordinator: Coordinator, user: User) -> Check:
    shards = coordinator.shards
    active = (state for state in shards.assignment.shards.values() if state.record.is_active)
    visible = [state for state in active if user.reaches(state.record.url)]
    advice = "Start any worker that is down, and read the logs of those that are named."
    problems = [Problem(f"{text}.", advice, is_grave=True) for text in shards.warnings(user)]
    waiting = Counter(s.record.url for s in visible if not (s.is_serving or s.problem))
    if waiting:
        problems.append(
            Problem(
                f"Shards that no worker serves: {waiting.total():,}, of {_some(sorted(waiting))}.",
                "They are given to live workers within seconds. If this lasts, check the workers.",
            )
        )
    summary = f"{len(visible):,} served." if visible else "There are no tables, topics or indexes."
    return Check("Shards", summary, problems)


def _standbys(coordinator: Coordinator, cluster: ClusterStatus) -> Check:
    if not (term := coordinator.term):
        return Check("Standbys", "None, since the coordinator runs without `--etcd`.", [])
    ready = sum(each.role == "standby" for each in cluster.coordinators)
    advice = "`asyncmr admin coordinators` shows how far behind each one is."
    return Check(
        "Standbys", f"{ready} could take over.", [Problem(f"{w}.", advice) for w in term.warnings()]
    )


async def _continuous_jobs(coordinator: Coordinator, user: User) -> Check:
    jobs, problems = coordinator.jobs, []
    runs = {
        job_id: run
        for job_id, run in jobs.continuous.runs.items()
        if (job := jobs.active.get(job_id))
        and (not user.paths or job.spec.user.nonce == user.nonce)
    }
    for job_id, run in runs.items():
        status = await jobs.status(job_id)
        if status.waiting_for and status.waiting_for != "a free slot":
            what = f"{status.checkpoint} is waiting for {status.waiting_for}."
            problems.append(Problem(what, "It goes on by itself once that is so.", True, job_id))
        elif status.lag and is_lagging(list(run.gauges.history)):
            what = f"{status.checkpoint} is lagging, by {status.lag:,} records or files."
            advice = "Look for failing or slow tasks, or give it more workers or a heavier queue."
            problems.append(Problem(what, advice, job=job_id))
    return Check("Continuous jobs", f"{len(runs)} keeping up." if runs else "None run.", problems)


def is_lagging(history: Sequence[Sample]) -> bool:
    """Whether a job stays over a minute's work behind, or has fallen further behind for a minute.

    A job that keeps up also has some lag, as long as records keep arriving.
    """
    recent, lags = history[-_BACKLOG_SAMPLES:], [s.lag or 0 for s in history[-_GROWTH_SAMPLES:]]
    behind = sum((sample.lag or 0) > _BACKLOG_S * sample.records_per_second for sample in recent)
    is_growing = len(lags) == _GROWTH_SAMPLES and all(a < b for a, b in pairwise(lags))
    return behind == _BACKLOG_SAMPLES or is_growing
