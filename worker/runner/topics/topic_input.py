"""Reads a stretch of a partition as a job's input."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain

from asyncmr.formats.base import Pair
from asyncmr.topics import job_layouts, pieces
from asyncmr.topics.batches import Batch
from asyncmr.wire.tasks import Slice
from asyncmr.worker.runner.files import task_files
from asyncmr.worker.runner.sorting import sampling
from asyncmr.worker.runner.task import Task


@contextmanager
def opened(task: Task, piece: Slice) -> Iterator[Iterator[Pair]]:
    # Under its shown name, a topic that is called `a.gz` would be taken for gzip.
    with task_files.open_source(task, piece, name=piece.path) as source:

        def batches() -> Iterator[Batch]:
            for name, size in job_layouts.STRETCH.decode(piece.layout).files:
                yield from pieces.batches_in(name, source.file.read(size))

        yield chain.from_iterable(map(Batch.pairs, sampling.thinned(task, batches(), piece.path)))
