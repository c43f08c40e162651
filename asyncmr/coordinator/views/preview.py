"""Gets a file's first records from a process of its own, which `preview_process.py` describes.

A small file can unpack to gigabytes, or crash its decoder. A thread could not be stopped then.
"""

import asyncio
import os
import sys
import tempfile
from asyncio.subprocess import DEVNULL, PIPE, Process
from contextlib import aclosing, suppress

import msgspec

from asyncmr.base import errors, limits
from asyncmr.base.units import format_size
from asyncmr.coordinator.views import preview_process
from asyncmr.coordinator.views.preview_process import Preview, Read
from asyncmr.storage.blocks.reader import Reader
from asyncmr.wire.protocol import Span
from asyncmr.wire.tasks import File

MOST_S = 10
MOST_BYTES = 128 * limits.MIB
_ANSWER_BYTES = 8 * limits.MIB
# By default these reserve much memory, which would count against the process's limit.
_FRUGAL = {
    "ARROW_DEFAULT_MEMORY_POOL": "system",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}


async def first_records(reader: Reader, file: File, format_name: str) -> Preview:
    """Without a `format_name`, the file's name or its first bytes choose the format."""
    inherited = {name: v for name, v in os.environ.items() if not name.startswith("ASYNCMR_")}
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", preview_process.__name__),
        *(file.path, str(file.size), format_name),
        stdin=PIPE,
        stdout=PIPE,
        stderr=DEVNULL,
        cwd=tempfile.gettempdir(),
        env=inherited | _FRUGAL,
        limit=_ANSWER_BYTES,
    )
    try:
        async with asyncio.timeout(MOST_S):
            return await _serve(process, reader, file)
    except TimeoutError:
        raise errors.Unavailable(f"its first records could not be read in {MOST_S} s") from None
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.communicate()


async def _serve(process: Process, reader: Reader, file: File) -> Preview:
    assert process.stdin
    assert process.stdout
    read_bytes = 0
    while (line := await process.stdout.readline()).endswith(b"\n"):
        message: Read | Preview = msgspec.json.decode(line, type=Read | Preview)
        if isinstance(message, Preview):
            return message
        if (read_bytes := read_bytes + message.end - message.start) > MOST_BYTES:
            raise errors.TooLarge(f"its first records take over {format_size(MOST_BYTES)} to read")
        async with aclosing(reader.read([Span(file)], message.start, message.end)) as chunks:
            async for data in chunks:
                process.stdin.write(data)
                await process.stdin.drain()
    raise errors.BadInput("its reader crashed or ran out of memory")
