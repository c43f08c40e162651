"""What the coordinator and a job's tasks tell each other about topics. Running jobs store these."""

from msgspec import Struct
from msgspec.msgpack import Decoder, encode

from asyncmr.wire.tasks import File


class Stretch(Struct, array_like=True):
    """Consecutive files of a partition, by name and size, which a task reads as one."""

    files: list[tuple[str, int]]


class Summary(Struct, array_like=True):
    """Of a file that a job has written."""

    partition: int
    count: int


STRETCH, SUMMARY = Decoder(Stretch), Decoder(Summary)


def joined(path: str, files: list[File]) -> File:
    blocks = [block for file in files for block in file.blocks]
    layout = encode(Stretch([(file.path, file.size) for file in files]))
    return File(path, sum(file.size for file in files), blocks, layout=layout)
