"""Finds the side files that a job declares, by loading the job's Python file.

It is loaded in a process of its own, since it may print, hang, exit, or import modules whose names
the caller uses for others. If it cannot be loaded here, that is no error yet: what it imports may
be installed only on the workers, which report any fault in it.
"""

import asyncio
import json
import subprocess
import sys
from contextlib import suppress

_LOADING_S = 30
# Only this runs in the other process, which should not pay for importing asyncio.
_PROGRAM = "from asyncmr.jobs.job_files import print_declared_files; print_declared_files()"


async def declared_files(reference: str) -> list[str] | None:
    """Return the side files of the job `file.py[:Name]`, or None if it cannot be loaded here."""
    arguments = sys.executable, "-B", "-P", "-c", _PROGRAM, reference, json.dumps(sys.path)
    quiet = subprocess.DEVNULL
    with subprocess.Popen(arguments, stdin=quiet, stdout=subprocess.PIPE, stderr=quiet) as process:
        try:
            assert process.stdout
            with suppress(TimeoutError, ValueError):
                answer = asyncio.to_thread(process.stdout.readline)
                return list(json.loads(await asyncio.wait_for(answer, _LOADING_S)))
            return None
        finally:
            process.kill()
