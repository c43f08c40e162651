"""Waiting for what should come right by itself."""

import asyncio
import time

_LIMIT_S = 100


async def until_settled(find_complaint):
    deadline = time.monotonic() + _LIMIT_S
    while complaint := await find_complaint():
        assert time.monotonic() < deadline, f"it never came to rest: {complaint}"
        await asyncio.sleep(max(0.3, (time.monotonic() + _LIMIT_S - deadline) / 3))
