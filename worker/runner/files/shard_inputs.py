"""Opens an input that is a shard of a resource, such as a table's region."""

from collections.abc import Iterator
from contextlib import AbstractContextManager

from asyncmr.formats.base import Pair
from asyncmr.wire.tasks import Slice
from asyncmr.worker.runner.task import Task
from asyncmr.worker.runner.topics import topic_input


def opened(task: Task, piece: Slice) -> AbstractContextManager[Iterator[Pair]]:
    if piece.path.startswith("topic://"):
        return topic_input.opened(task, piece)
    from asyncmr.worker.runner.tables import region_input  # Only now, since it loads RocksDB.

    return region_input.opened(task, piece)
