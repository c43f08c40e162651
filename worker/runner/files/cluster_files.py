"""File objects that read and write the cluster's blocks from inside a runner."""

import io
import os
from bisect import bisect_right
from contextlib import suppress
from typing import Any
from urllib.parse import urlencode

import msgspec

from asyncmr.base import errors
from asyncmr.storage.blocks import block_file
from asyncmr.storage.blocks.block_file import CHUNK_BYTES
from asyncmr.wire.protocol import CHECKSUM_HEADER, Assignment, Located
from asyncmr.wire.tasks import Block
from asyncmr.worker.runner import worker_requests


class BlockReader(io.RawIOBase):
    """Reads a file in the cluster: from this worker's disk if it can, else from other workers."""

    def __init__(self, assignment: Assignment, path: str, size: int) -> None:
        self._assignment = assignment
        self._path = path
        self._size = size
        self._located = assignment.launch.blocks.get(path, [])
        self._position = 0
        self._chunk_at, self._chunk = 0, memoryview(b"")
        self._suspects: set[str] = set()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._size:
            return 0
        if not 0 <= self._position - self._chunk_at < len(self._chunk):
            self._load()
        data = self._chunk[self._position - self._chunk_at :][: len(buffer)]
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def _load(self) -> None:
        located = self._find() or self._locate()
        index = (self._position - located.offset) // CHUNK_BYTES
        try:
            data = self._read(located, index)
        except errors.DataLost:
            data = self._read(self._locate(), index)  # The replicas may have moved.
        self._chunk_at, self._chunk = located.offset + index * CHUNK_BYTES, memoryview(data)

    def _find(self) -> Located | None:
        index = bisect_right(self._located, self._position, key=lambda located: located.offset)
        found = self._located[index - 1] if index else None
        return found if found and self._position < found.offset + found.block.size else None

    def _locate(self) -> Located:
        query = urlencode({"path": self._path, "offset": self._position})
        url = worker_requests.own_route(self._assignment, f"blocks?{query}")
        with worker_requests.request(self._assignment, "GET", url, timeout_s=None) as response:
            self._located = msgspec.json.decode(response.read(), type=list[Located])
        return self._located[0]

    def _read(self, located: Located, index: int) -> bytes:
        block = located.block.id
        for directory in self._assignment.data_directories:
            with suppress(OSError, block_file.Damaged):
                return block_file.read_chunk(block_file.path_in(directory, block), index)[0]
        # Our own worker is asked first, since that makes it notice and report a bad replica.
        own, reasons = self._assignment.worker, []
        for peer in sorted(located.peers, key=lambda p: (p.name in self._suspects, p.name != own)):
            url = f"{peer.url}/internal/blocks/{block}/{index}"
            try:
                with worker_requests.request(
                    self._assignment, "GET", url, self._assignment.stall_s
                ) as response:
                    data = response.read()
                    block_file.check(block, index, data, int(response.headers[CHECKSUM_HEADER]))
                    return data
            except (errors.Error, block_file.Damaged) as error:
                self._suspects.add(peer.name)
                reasons.append(f"{peer.name}: {error}")
        raise errors.DataLost(
            f"cannot read {self._path}: no good replica of block {block} "
            f"({'; '.join(reasons) or 'no live worker holds one'})"
        )


class BlockWriter(io.RawIOBase):
    """Writes a file through this runner's worker, which stores and replicates its blocks.

    A file smaller than one chunk is sent whole when it is committed, on a kept connection.
    """

    def __init__(self, assignment: Assignment) -> None:
        self._assignment = assignment
        self._url = worker_requests.own_route(assignment, "output")
        self._unsent = bytearray()
        self._upload: worker_requests.Upload | None = None
        self._size = 0

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        taken = data[: CHUNK_BYTES - len(self._unsent)]
        self._unsent += taken
        self._size += len(taken)
        if len(self._unsent) == CHUNK_BYTES:
            self._upload = self._upload or worker_requests.Upload(self._assignment, self._url)
            self._upload.send(self._take_unsent())
        return len(taken)

    def _take_unsent(self) -> bytes:
        unsent, self._unsent = self._unsent, bytearray()
        return bytes(unsent)

    def take_if_small(self, most_bytes: int) -> bytes:
        """Take back all that was written, unless it is larger. `commit` then stores nothing."""
        if self._size > min(most_bytes, len(self._unsent)):
            return b""
        self._size = 0
        return self._take_unsent()

    def commit(self) -> list[Block]:
        """Wait until all that was written is durable."""
        if not self._size:
            return []
        rest = self._take_unsent()
        if self._upload:
            self._upload.send(rest)
            answer = self._upload.finish()
        else:
            with worker_requests.request(self._assignment, "PUT", self._url, None, rest) as reply:
                answer = reply.read()
        blocks = msgspec.json.decode(answer, type=list[Block])
        if (stored := sum(block.size for block in blocks)) != self._size:
            raise errors.Unavailable(f"the worker stored {stored:,} of {self._size:,} bytes")
        return blocks

    def close(self) -> None:
        """What was not committed is dropped."""
        if self._upload:
            self._upload.abandon()
        super().close()
