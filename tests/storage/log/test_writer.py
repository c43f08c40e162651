"""Which workers get a log's entries."""

import asyncio
from itertools import count

from asyncmr.storage.log import messages
from asyncmr.storage.log.writer import LogWriter
from asyncmr.wire.protocol import Allocation, Peer


class Metadata:
    def __init__(self, *workers):
        self.workers = list(workers)
        self._numbers = count()

    async def allocate_segment(self, exclude):
        peers = [Peer(name, "url") for name in self.workers]
        return Allocation(f"{next(self._numbers):032}", peers, 3, least_copies=len(peers))

    async def open_segment(self, segment):
        pass

    async def seal_segment(self, segment, size):
        return size


async def test_the_first_entry_after_a_worker_is_back_gets_two_copies(monkeypatch):
    def sync(channels, peer, call, decoder):
        if isinstance(call, messages.Append):
            copies.append(peer.name)
        return asyncio.create_task(asyncio.sleep(0))

    monkeypatch.setattr(messages, "ask", sync)
    copies, metadata = [], Metadata("a")
    log = LogWriter(None, metadata, lambda: metadata.workers)
    await log.append(b"alone")
    metadata.workers = ["a", "b"]
    await log.append(b"together")

    assert copies == ["a", "a", "b"]
