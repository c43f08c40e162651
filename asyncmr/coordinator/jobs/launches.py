"""Builds the message that starts an attempt, with the current locations of its inputs."""

from collections.abc import Callable
from itertools import count

import msgspec

from asyncmr.scheduler.model import Job, Stage, Task
from asyncmr.wire.block_index import BlockIndex
from asyncmr.wire.protocol import Launch, Located, MapOutputs, Peer
from asyncmr.wire.tasks import Block, JobSpec

Holders = Callable[[Block], list[Peer]]
# A record may run past its split. The runner asks for any blocks beyond this.
_OVERRUN_BYTES = 4096


def full_spec(job: Job) -> JobSpec:
    """Return the job's spec, including the side files that its plan added."""
    if not ((plan := job.plan) and plan.side_files):
        return job.spec
    return msgspec.structs.replace(job.spec, side_files=job.spec.side_files + plan.side_files)


def block_index_of(job: Job, path: str) -> BlockIndex | None:
    spec, earlier = full_spec(job), job.plan and job.plan.earlier_part
    files = [*(item.file for item in spec.code + spec.side_files), *([earlier] if earlier else [])]
    others = (BlockIndex(file) for file in files if file.path == path)
    return job.block_indexes.get(path) or next(others, None)


def launch_of(task: Task, attempt: str, holders: Holders, peer_of: Callable[[str], Peer]) -> Launch:
    stage, job = task.stage, task.stage.job
    spec = full_spec(job)
    ranges = [
        (item.file.path, BlockIndex(item.file), 0, item.file.size)
        for item in spec.code + spec.side_files
    ]
    ranges += [
        (piece.path, job.block_indexes[piece.path], piece.start - 1, piece.end + _OVERRUN_BYTES)
        for piece in getattr(task.work, "slices", []) + getattr(task.work, "previous", [])
        if piece.path in job.block_indexes
    ]
    blocks: dict[str, dict[int, Block]] = {}
    for path, index, start, end in ranges:
        blocks.setdefault(path, {}).update(index.overlapping(start, end))
    return Launch(
        attempt=attempt,
        job=spec,
        work=task.work,
        index=task.index,
        settings=stage.settings,
        basis=stage.basis,
        step=stage.spec.step,
        round=stage.spec.round,
        is_last_step=not job.plan or stage.spec.step + 1 == len(job.plan.steps),
        totals=stage.spec.totals,
        tasks=len(stage.tasks),
        reducers=len(stage.tasks) if stage.sources else stage.spec.partitions,
        partitions=stage.spec.partitions,
        boundaries=stage.spec.boundaries,
        map_outputs=_map_outputs(stage, peer_of),
        is_continuous=job.is_continuous,
        batch=stage.spec.batch,
        uses_arrow=any(step.uses_arrow for step in job.plan.steps) if job.plan else False,
        gpu_thousandths=stage.gpu_thousandths,
        lock=job.plan.lock if job.plan else "",
        blocks={
            path: [
                Located(offset, found[offset], holders(found[offset])) for offset in sorted(found)
            ]
            for path, found in blocks.items()
        },
    )


def _map_outputs(stage: Stage, peer_of: Callable[[str], Peer]) -> list[MapOutputs]:
    by_worker: dict[str, list[tuple[int, str]]] = {}
    places = count()
    for source in stage.sources:
        for task in source.tasks:
            assert task.commit, "a reducer starts only once every map has committed"
            attempt = task.commit.attempt
            by_worker.setdefault(attempt.worker, []).append((next(places), attempt.id))
    return [MapOutputs(peer_of(worker), attempts) for worker, attempts in by_worker.items()]
