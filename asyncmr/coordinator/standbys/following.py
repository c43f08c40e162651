"""Keeps a standby's metadata level with the journal, or says why it cannot."""

import asyncio
import logging
import shutil
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import aiohttp
import apsw

from asyncmr.base import errors
from asyncmr.coordinator.standbys.journal import Head, Journal, Member
from asyncmr.coordinator.users import token_store
from asyncmr.storage.data_directory import DataDirectory
from asyncmr.storage.metadata import database
from asyncmr.storage.metadata.follower import DoesNotFit, Follower
from asyncmr.storage.metadata.migrations import SCHEMA_VERSION
from asyncmr.wire import web
from asyncmr.wire.users import User

log = logging.getLogger("asyncmr")
Answer = TypeVar("Answer")

SNAPSHOT_ROUTE = "/internal/snapshot"
SNAPSHOTS = "snapshots"  # The folder, in the data directory, of those that are being sent.
_SNAPSHOT_TIMEOUT = aiohttp.ClientTimeout(sock_connect=5, sock_read=60)


class Foreign(errors.Conflict):
    """The journal is not one that this coordinator may follow."""


class Diverged(errors.Conflict):
    def __init__(self) -> None:
        super().__init__(
            "its metadata has changes that the active coordinator's lacks, and is left as it is. "
            "To drop them, empty its data directory. To keep them instead, stop all coordinators, "
            "empty the others' directories, and start this one first with a new --etcd-prefix"
        )


class Following:
    def __init__(
        self, directory: DataDirectory, journal: Journal, session: aiohttp.ClientSession
    ) -> None:
        self.copy = Follower(directory.path / database.FILE_NAME)
        self._directory = directory
        self._journal = journal
        self._session = session
        self.is_level = False
        self._thread = ThreadPoolExecutor(1, "metadata-follower")
        shutil.rmtree(directory.path / SNAPSHOTS, ignore_errors=True)  # What a crash has left.

    async def _on_disk(self, work: Callable[..., Answer], *arguments: object) -> Answer:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, work, *arguments)
        except (apsw.Error, OSError) as error:
            raise errors.Unavailable(f"it cannot use its metadata: {error}") from None

    async def open(self) -> None:
        await self._on_disk(self.copy.open)

    async def pause(self) -> None:
        """Let go of the file, for the time in which this coordinator is active."""
        await self._on_disk(self.copy.close)

    async def users(self) -> list[User]:
        def read() -> list[User]:
            return token_store.everyone(tx) if (tx := self.copy.transaction()) else []

        return await self._on_disk(read)

    def check(self, head: Head) -> None:
        if self.copy.cluster not in (None, head.cluster):
            raise Foreign(
                f"etcd has the journal of cluster {head.cluster}, but {self._directory.path} is of "
                f"cluster {self.copy.cluster}. Nothing was deleted. Give another --etcd-prefix, "
                "or an empty --data-dir to join that cluster"
            )
        if head.schema > SCHEMA_VERSION:
            raise Foreign(f"the journal has format {head.schema}, from a newer asyncmr")

    async def catch_up(self, head: Head, active: Member | None) -> None:
        """Afterwards the copy has all that the head has. It has more if etcd has lost some."""
        await self._catch_up(head, active)
        self.is_level = True

    async def _catch_up(self, head: Head, active: Member | None) -> None:
        copy = self.copy
        while copy.generation != head.generation:
            if await self._on_disk(copy.has_passed, head.generation):
                return
            first, last = copy.generation.commits + 1, head.generation.commits
            try:
                if not (entries := first <= last and await self._journal.entries(first, last)):
                    raise DoesNotFit
                await self._on_disk(copy.apply, head.cluster, entries)
            except DoesNotFit:
                self.is_level = False
                await self._fetch_snapshot(active)
                return
            finally:
                if copy.cluster and not self._directory.identity.cluster:
                    await self._on_disk(self._directory.bind, copy.cluster)

    async def _fetch_snapshot(self, active: Member | None) -> None:
        if not active:
            raise errors.Unavailable(
                "the journal does not lead on from its metadata, and no coordinator is active to "
                "copy from. Start the one that was last active, or after a restore, give a new "
                "--etcd-prefix"
            )
        own, draft = self.copy.generation, self._directory.path / "snapshot.draft"
        url, query = active.url + SNAPSHOT_ROUTE, {"run": own.run, "commits": str(own.commits)}
        try:
            async with self._session.get(url, params=query, timeout=_SNAPSHOT_TIMEOUT) as response:
                if response.status == errors.Conflict.http_status:
                    raise Diverged
                await web.raise_for_error(response)
                with await self._on_disk(draft.open, "wb") as file:
                    async for data in response.content.iter_any():
                        await self._on_disk(file.write, data)
            await self._on_disk(self.copy.replace, draft)
        except web.NETWORK_ERRORS as error:
            raise errors.Unavailable(
                f"it cannot copy the metadata from {active.url} ({errors.describe(error)}); if "
                "that coordinator has another address, give it with --advertise"
            ) from None
        finally:
            draft.unlink(missing_ok=True)
        log.info("copied the metadata from %s", active.url)

    def close(self) -> None:
        self._thread.shutdown()
        self.copy.close()
