"""Writes a task's pairs as files that the partitions of a topic take in when the job commits."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec.msgpack import decode, encode
from msgspec.structs import replace

from asyncmr.base import limits
from asyncmr.base.errors import InvalidRequest
from asyncmr.formats.base import Pair
from asyncmr.topics import batches, pieces, runs
from asyncmr.topics.api import TopicSettings
from asyncmr.topics.batches import Gatherer
from asyncmr.topics.job_layouts import Summary
from asyncmr.wire.tasks import Written
from asyncmr.worker.runner.files import task_files
from asyncmr.worker.runner.steps.base import Step
from asyncmr.worker.runner.steps.parts import Sink
from asyncmr.worker.runner.task import Task

_HELD_BYTES = 64 * limits.MIB


def ending(last: Step) -> list[Step]:
    """Return the steps that take the place of a job's last one."""
    if getattr(last.job, "subdirectory", None):
        raise InvalidRequest(f"{last.settings.name} has a subdirectory, which a topic cannot have")
    # Whatever the class says of its files does not hold for a topic's.
    last.settings = replace(last.settings, compression="none", replication=None)
    last.output_format = _Records()
    return [last]


class _Records(Sink):
    needs_keys = False

    def take(self, task: Task, pairs: Iterator[Pair]) -> None:
        total = decode(task.launch.job.output_layout, type=TopicSettings).partitions
        held: defaultdict[int, Gatherer] = defaultdict(Gatherer)
        held_bytes = 0
        for key, value in pairs:
            # Records without a key stay together, and so in order.
            partition = (task.launch.index if key is None else batches.hash_of(key)) % total
            held_bytes += held[partition].add(key, value)
            if held_bytes > _HELD_BYTES:
                partition = max(held, key=lambda other: held[other].size)
            if held_bytes > _HELD_BYTES or held[partition].size > runs.PIECE_BYTES:
                held_bytes -= held[partition].size
                _store(task, partition, held.pop(partition))
        for partition, gathered in held.items():
            _store(task, partition, gathered)


def _store(task: Task, partition: int, gathered: Gatherer) -> None:
    found = gathered.finish()
    count = sum(batch.count for batch in found)
    written = Written(pieces.new_name(), 0, summary=encode(Summary(partition, count)))
    with task_files.create_output(task, written, may_inline=task.launch.is_continuous) as file:
        pieces.write(file, written.name, found)
    task.written.append(written)
    task.count("output_bytes", written.size)
    task.count("records_appended", count)
