"""What the coordinator and a job's tasks tell each other about tables. Running jobs store these."""

from msgspec import Struct
from msgspec.msgpack import encode

from asyncmr.shards.messages import Shard
from asyncmr.tables.api import TableSettings
from asyncmr.wire.tasks import File


class RegionSnapshot(Struct):
    """A region as it was at `time`, in microseconds, less the open segment of its log."""

    shard: Shard
    time: int

    def as_file(self, index: int) -> File:
        """Join its checkpoint, its log and its loads, so that they are held and read as one."""
        shard = self.shard
        files = shard.files + shard.sealed_segments() + [load.file for load in shard.loads]
        blocks = [block for file in files for block in file.blocks]
        size = sum(block.size for block in blocks)
        return File(f"{shard.url}#{index}", size, blocks, layout=encode(self))


class Target(Struct):
    """An output table as it was when the job began."""

    settings: TableSettings
    cuts: list[bytes]  # Keys at which regions start. A file that spans one is fetched twice.


class Summary(Struct, array_like=True):
    """The fields of a `Load`, for a file that is not committed yet."""

    first: bytes
    last: bytes
    size: int
