"""Clusters larger than one machine: the real scheduler and metadata, with workers played."""

import heapq
import itertools
import os
import time
from random import Random

from asyncmr.scheduler.actions import Start
from asyncmr.scheduler.core import Scheduler
from asyncmr.scheduler.model import Job, Worker
from asyncmr.storage.blocks import block_file
from asyncmr.storage.metadata import block_references, namespace
from asyncmr.storage.metadata.database import FILE_NAME, Database
from asyncmr.wire.api import JobRequest
from asyncmr.wire.options import Settings
from asyncmr.wire.tasks import Block, File, JobSpec, Plan, StepPlan, TaskResult

BLOCK_BYTES = 128 << 20
TICK_S = 0.1


def seconds_per_event(workers, tasks):
    """All of the scheduler's time for a job of one map a block, planning and ticks included."""
    random, names = Random(0), [f"w{number}" for number in range(workers)]
    holders = {str(block): random.sample(names, 3) for block in range(tasks)}
    scheduler = Scheduler(holders.get, random, {})
    for number, name in enumerate(names):
        scheduler.worker_joined(Worker(name, f"rack{number // 40}", 1, 1 << 34), {}, [], 0.0)
    file = File("/in", tasks * BLOCK_BYTES, [Block(block, BLOCK_BYTES) for block in holders])
    request = JobRequest(job="grep", input=["/in"])
    job = Job(JobSpec("job", request, "/out", [], [], 0.0), {"/in": [file]})
    planned = TaskResult(plan=Plan([StepPlan(Settings(), False, "anywhere")], {}))

    started, now, events = time.perf_counter(), 0.0, 0
    due = [(TICK_S, "", "")]
    scheduler.take_up(job, [], {})
    while job.ended is None:
        for action in scheduler.actions(now):
            if isinstance(action, Start):
                status = action.attempt.status
                heapq.heappush(due, (now + random.uniform(4, 6), status.worker, status.id))
        now, worker, attempt = heapq.heappop(due)
        if worker:
            scheduler.attempt_ended(worker, attempt, TaskResult() if job.plan else planned, now)
            events += 1
        else:
            scheduler.tick(now)
            heapq.heappush(due, (now + TICK_S, "", ""))
    assert not job.error and job.counters["job"]["maps"] == tasks
    return (time.perf_counter() - started) / events


CONTENT = bytes(1000)


def file_name(number):
    return f"file-{number:07}"


async def fill_namespace(directory, count):
    """One directory of files, each of one block that no worker holds. Returns the blocks."""

    def create(tx):
        for number in range(count):
            block = Block(block_references.allocate(tx, "filling", 3), len(CONTENT))
            namespace.create_file(tx, f"/all/{file_name(number)}", [block], 3, BLOCK_BYTES)
        return tx.column("DELETE FROM holds RETURNING block")

    directory.mkdir(parents=True)
    database = Database(directory / FILE_NAME, lambda tx: None)
    blocks = await database.write(create)
    database.close()
    return blocks


def store_replicas(blocks, directories):
    """Give each worker's directory all these blocks. They share the files, to save the disk."""
    for directory, number in itertools.product(directories, range(256)):
        (directory / f"blocks/{number:02x}").mkdir(parents=True)
    for block in sorted(blocks):
        first, *others = (block_file.path_in(directory, block) for directory in directories)
        footer = block_file.footer([block_file.checksum(block, 0, CONTENT)], len(CONTENT))
        with open(first, "wb") as file:
            file.write(CONTENT + footer)
        for path in others:
            os.link(first, path)
