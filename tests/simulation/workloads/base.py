"""What all workloads have in common."""

import asyncio
from contextlib import contextmanager

from asyncmr.base import errors


class Workload:
    """A client process, with a folder of the cluster to itself."""

    def __init__(self, world, folder):
        self.world, self.folder = world, folder
        self.random, self.clock = world.random, world.clock

    async def run(self, client):
        """Work for as long as `world.is_stormy`."""
        raise NotImplementedError

    async def verify(self, client):
        """Check the outcome, once every fault has been mended."""

    async def pause(self, most_s):
        await asyncio.sleep(self.random.uniform(0, most_s))

    def note(self, *words):
        self.world.note(f"{self.folder}:", *words)

    @contextmanager
    def may_fail(self, what):
        """Swallow the errors that say "try again later", but only if a fault explains them."""
        started = self.clock.now
        try:
            yield
        except (errors.Unavailable, errors.DataLost) as error:
            self.note(what, "failed:", error)
            is_explained = self.world.was_troubled(started) or "--min-copies" in str(error)
            assert is_explained, f"{what} failed with no fault to explain it: {error}"

    def check_failure(self, failed, submitted):
        """Faults can outlast a task's retries, if they keep it from its input or its output."""
        is_cut_off = failed.status.error.code in (errors.DataLost.code, errors.Unavailable.code)
        is_explained = self.world.was_troubled(submitted) or "--min-copies" in str(failed)
        assert is_cut_off and is_explained, str(failed)
        self.note(failed)
        self.world.done["failed jobs"] += 1

    async def check_copies(self, client, path, started):
        """Call it as soon as an upload that began at `started` has been acknowledged."""
        self.world.done["uploads"] += 1
        held = [worker.replicas() | worker.spoiled for worker in self.world.cluster.workers]
        try:
            status = await client.stat(path)
        except errors.NotFound:
            return  # Reading it will tell whether that is right.
        self.world.tell("upload_acknowledged", status, started, held)
