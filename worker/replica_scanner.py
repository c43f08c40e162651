"""Reads every replica in turn, slowly, so that damage is found before a reader needs the block."""

import asyncio
from contextlib import suppress

from asyncmr.base.errors import Error
from asyncmr.storage.blocks import block_file
from asyncmr.storage.blocks.block_store import BlockStore

_LEAST_READ_BYTES = 256 << 10  # A tiny block still costs a seek, and a trip to a thread.
_REST_S = 3.0


async def scan_for_ever(store: BlockStore, rate_bytes_per_s: int) -> None:
    while True:
        await asyncio.sleep(_REST_S)
        for block in list(store.replicas):
            index, size = 0, 1
            with suppress(Error):  # The store has set it aside and reported it.
                while index < block_file.chunk_count(size):
                    data, _, size = await store.read(block, index)
                    index += 1
                    await asyncio.sleep(max(len(data), _LEAST_READ_BYTES) / rate_bytes_per_s)
