"""The client. `Client` is this same code, made blocking."""

import asyncio
import io
import json
import os
import warnings
from collections.abc import AsyncGenerator, Awaitable, Coroutine, Iterable, Sequence
from contextlib import suppress
from datetime import timedelta
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path
from posixpath import join
from typing import IO, Any, Self, Unpack
from urllib.parse import quote
from weakref import WeakSet

import msgspec

from asyncmr.base import durable, errors, limits, paths
from asyncmr.base.units import parse_size
from asyncmr.client import admin, indexes, records, resources, tables, topics, transfers, trees
from asyncmr.client.connection import Connection, idempotent, route
from asyncmr.client.indexes import AsyncIndex
from asyncmr.client.job_handles import AsyncJobHandle
from asyncmr.client.result import PAIRS_OPTIONS, Result
from asyncmr.client.sources import OnBytes
from asyncmr.client.streams import AsyncFile
from asyncmr.client.submitting import Submission
from asyncmr.client.tables import AsyncTable
from asyncmr.client.topics import AsyncTopic
from asyncmr.continuous.api import CheckpointInfo, CheckpointList, CheckpointSummary
from asyncmr.search import api as index_api
from asyncmr.tables import api as table_api
from asyncmr.topics import api as topic_api
from asyncmr.wire import api, tls, web
from asyncmr.wire.option_types import JobOptions, ReadingOptions
from asyncmr.wire.options import checked

PathLike = str | os.PathLike[str]
_CACHED_HANDLES = 256
_CANCELLING_S = 8.0
_RECORDS_AT_ONCE = 1000


def _unwatched(size: int) -> None:
    pass


def _checkpoint_route(name: str) -> str:
    return f"/v1/checkpoints/{paths.checked_name('checkpoint', name)}"


async def _undo(cancelling: Awaitable[object]) -> None:
    """Cancel the job of a caller that has been interrupted, or say that it goes on."""
    try:
        await asyncio.wait_for(cancelling, _CANCELLING_S)
    except (errors.Error, TimeoutError, asyncio.CancelledError) as error:
        reason = str(error) or "the coordinator has not answered"
        warnings.warn(f"the job may still run to its end: {reason}", RuntimeWarning, stacklevel=1)


class AsyncClient:
    """Talks to a coordinator. `url` and `token` default to ASYNCMR_URL and ASYNCMR_TOKEN.

    With standbys, `url` lists the coordinators. While none can be reached, a call is tried again
    for `retry_timeout` seconds.
    """

    def __init__(
        self,
        url: str | Sequence[str] | None = None,
        token: str | None = None,
        *,
        retry_timeout: float = 120,
        tls_ca: PathLike | None = None,
    ) -> None:
        self._connection = Connection(url, token, retry_timeout, tls.given_authority(tls_ca))
        self.url = self._connection.url
        self._files = WeakSet[AsyncFile]()
        # A handle remembers where its regions are.
        self._table = lru_cache(_CACHED_HANDLES)(partial(AsyncTable, self._connection))
        self._topic = lru_cache(_CACHED_HANDLES)(partial(AsyncTopic, self._connection))
        self._index = lru_cache(_CACHED_HANDLES)(partial(AsyncIndex, self._connection))

    async def _call(
        self, method: str, path: str, kind: type[web.Message], message: object = None, **query: Any
    ) -> web.Message:
        answer: web.Message = await self._connection.call(method, path, kind, message, **query)
        return answer

    async def close(self) -> None:
        for file in list(self._files):
            with suppress(RuntimeError):  # It is being read, and will fail with its connection.
                await file.close()
        await self._connection.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def upload(
        self,
        source: PathLike | IO[bytes],
        path: PathLike,
        *,
        replication: int | None = None,
        block_size: int | str | None = None,
        overwrite: bool = False,
        on_bytes: OnBytes = _unwatched,
    ) -> None:
        """Store a local file, a directory with all that is in it, or a binary file object."""
        size = None if block_size is None else parse_size(block_size)
        query = {"replication": replication, "block_size": size, "overwrite": overwrite}
        path = os.fspath(path)
        if not isinstance(source, str | os.PathLike):
            if not hasattr(source, "read") or isinstance(source, io.TextIOBase):
                raise errors.InvalidRequest(
                    "upload takes a local path or a file opened with 'rb'; for bytes, use write"
                )
            if path.endswith("/"):
                raise errors.InvalidRequest(f"{path} names a directory; add the file's name")
            await transfers.put(self._connection, source, path, query, on_bytes)
            return
        top = Path(source)
        if top.is_dir():
            await trees.upload(self._connection, top, path, query, on_bytes)
            return
        with top.open("rb") as file:
            target = path + top.name if path.endswith("/") else path
            await transfers.put(self._connection, file, target, query, on_bytes)

    async def write(self, /, path: PathLike, data: bytes | str, **options: Any) -> None:
        """Store bytes, or text as UTF-8. Takes the options of `upload`."""
        await self.upload(
            io.BytesIO(data.encode() if isinstance(data, str) else data), path, **options
        )

    def _pieces(
        self, path: PathLike, start: int = 0, size: int | None = None
    ) -> AsyncGenerator[bytes]:
        if start < 0 or (size or 0) < 0:
            raise errors.InvalidRequest("start and size cannot be negative")
        return transfers.get(self._connection, os.fspath(path), start, size)

    async def read(self, path: PathLike, *, start: int = 0, size: int | None = None) -> bytes:
        """A file's bytes, or a directory's files joined."""
        return b"".join([piece async for piece in self._pieces(path, start, size)])

    def _joined(self, path: PathLike | list[str]) -> AsyncGenerator[bytes]:
        return transfers.get_joined(self._connection, list(map(os.fspath, paths.listed(path))))

    def open(self, path: PathLike | list[str], *, start: int = 0) -> AsyncFile:
        """The same bytes as `read`, as a file. Several paths are joined, and then cannot seek."""
        if not isinstance(path, list):
            if start < 0:
                raise errors.InvalidRequest("start cannot be negative")
            version = transfers.Version(self._connection, os.fspath(path))
            file = AsyncFile(version.pieces(start), start, version)
        elif start:
            raise errors.InvalidRequest("with start, open takes one path")
        else:
            file = AsyncFile(self._joined(path))
        self._files.add(file)
        return file

    async def records(
        self, path: PathLike, **options: Unpack[ReadingOptions]
    ) -> AsyncGenerator[tuple[Any, Any]]:
        """Yield the (key, value) pairs of a stored input, as a job's `map` would get them."""
        loop = asyncio.get_running_loop()

        def run(work: Coroutine[Any, Any, Any]) -> Any:
            return asyncio.run_coroutine_threadsafe(work, loop).result()

        # Formats block, so they work in a thread.
        found = records.read(self, run, os.fspath(path), options)
        try:
            while some := await asyncio.to_thread(list, islice(found, _RECORDS_AT_ONCE)):
                for pair in some:
                    yield pair
        finally:
            with suppress(ValueError):  # Its thread is still at work, and drops it afterwards.
                await asyncio.to_thread(found.close)

    async def download(
        self,
        path: PathLike | list[str],
        target: PathLike,
        *,
        merge: bool = True,
        on_bytes: OnBytes = _unwatched,
    ) -> None:
        """Save what `read` gives for each path as one file, or with `merge=False` copy a tree."""
        if isinstance(path, list) and not merge:
            raise errors.InvalidRequest("with merge=False, download takes one path")
        if merge or isinstance(path, list) or isinstance(await self.stat(path), api.FileStatus):
            await transfers.save(self._joined(path), Path(target), on_bytes)
            return
        Path(target).mkdir(parents=True, exist_ok=True)
        entries = await self.ls(path)
        files = [trees.Listed(entry.name, entry.size) for entry in entries if entry.type == "file"]
        await trees.download_files(self._connection, os.fspath(path), files, Path(target), on_bytes)
        for entry in entries:
            if entry.type == "directory":
                inner, local = join(path, entry.name), Path(target, entry.name)
                await self.download(inner, local, merge=False, on_bytes=on_bytes)

    async def stat(self, path: PathLike) -> api.FileStatus | api.DirectoryStatus:
        """A file's status, or a directory's with its first page of entries."""
        return await self._page(path, None)

    async def _page(
        self, path: PathLike, after: str | None
    ) -> api.FileStatus | api.DirectoryStatus:
        status: api.FileStatus | api.DirectoryStatus = await self._connection.call(
            "GET", route("stat", path), api.FileStatus | api.DirectoryStatus, after=after
        )
        return status

    async def exists(self, path: PathLike) -> bool:
        with suppress(errors.NotFound):
            return bool(await self.stat(path))
        return False

    async def ls(self, path: PathLike = "/") -> list[api.Entry]:
        """All of a directory's entries, or a file's own."""
        entries: list[api.Entry] = []
        after = None
        while isinstance(page := await self._page(path, after), api.DirectoryStatus):
            entries += page.entries
            if (after := page.next) is None:
                return entries
        name = page.path.rpartition("/")[2]
        return [api.Entry(name, "file", page.size, page.modified, page.replication)]

    async def glob(self, pattern: str) -> list[str]:
        return (await self._call("GET", route("glob", pattern), api.Matches)).paths

    async def usage(self, path: PathLike = "/") -> api.Usage:
        return await self._call("GET", route("usage", path), api.Usage)

    async def mkdir(self, path: PathLike) -> None:
        await self._call("POST", route("mkdir", path), api.Done)

    async def rename(self, path: PathLike, to: PathLike) -> None:
        await self._call("POST", route("rename", path), api.Done, api.Rename(os.fspath(to)))

    async def delete(
        self, path: PathLike, *, recursive: bool = False, skip_trash: bool = False
    ) -> None:
        query = {"recursive": recursive, "skip_trash": skip_trash}
        await self._call("DELETE", route("files", path), api.Done, **query)

    async def trash(self) -> list[api.TrashEntry]:
        return (await self._call("GET", "/v1/trash", api.TrashList)).entries

    async def empty_trash(self) -> None:
        await self._call("DELETE", "/v1/trash", api.TrashList)

    async def restore(
        self, path: PathLike, *, to: str | None = None, id: int | None = None
    ) -> None:
        await self._call("POST", route("restore", path), api.Done, api.Restore(to=to, id=id))

    async def set_replication(self, path: PathLike, replication: int) -> None:
        await self._call(
            "POST", route("replication", path), api.Done, api.SetReplication(replication)
        )

    async def submit(
        self, job: Any, input: Any, output: PathLike | None = None, **options: Unpack[JobOptions]
    ) -> AsyncJobHandle:
        """Start a job: a class, a local `file.py[:Name]`, or a built-in's name."""
        return await self._start(job, input, output, dict(options))

    async def execute(
        self,
        command: Sequence[str],
        *,
        copies: int = 1,
        near: Any = (),
        output: PathLike | None = None,
        **options: Unpack[JobOptions],
    ) -> AsyncJobHandle:
        """Start copies of a program. With `near`, each reads its share of those files on stdin."""
        if isinstance(command, str):
            raise errors.InvalidRequest("a command is a list: ['sh', '-c', '...']")
        what = {"command": list(map(os.fspath, command)), "copies": copies}
        return await self._start(what, near, output, dict(options))

    async def _start(
        self, what: Any, inputs: Any, output: Any, options: dict[str, Any]
    ) -> AsyncJobHandle:
        submission = await Submission.of(what, inputs, output, options, self._connection.user)
        for path, file in submission.uploads():
            await transfers.put(self._connection, file, path, {}, _unwatched)
        connection, headers = self._connection, idempotent()
        body = msgspec.json.encode(submission.request)
        try:
            async with connection.open("POST", "/v1/jobs", {}, lambda: body, headers) as response:
                status = await connection.decode(response, api.JobStatus)
        except asyncio.CancelledError:
            # The answer waits for the job's plan, so the job may exist although we have no id.
            withdrawal = f"/internal/submissions/{headers['Idempotency-Key']}/withdraw"
            await _undo(connection.call("POST", withdrawal, api.JobStatus | None))
            raise
        return AsyncJobHandle(connection, status.id)

    async def run(
        self, /, job: Any, input: Any, output: PathLike | None = None, **options: Unpack[JobOptions]
    ) -> Result:
        """Submit a job and wait for it. If the wait is interrupted, the job is cancelled."""
        if output is None:
            options |= PAIRS_OPTIONS
        handle = await self.submit(job, input, output, **options)
        try:
            result = Result(await handle.wait(), job)
        except asyncio.CancelledError:
            await _undo(handle.cancel())
            raise
        has_directory = output is not None and not paths.resource_of(result.status.output)
        own = result.counters["job"]
        if not has_directory and (count := sum(own.get(name, 0) for name in api.REJECT_COUNTERS)):
            kept = result.status.rejects or join(paths.RESULTS, handle.id, paths.REJECTS)
            # A checkpoint's also has those of the jobs before this one.
            result.rejects = list(map(json.loads, (await self.read(kept)).splitlines()[-count:]))
        if output is None:
            await self.download(result.status.output, result._make_spool())
            await self.delete(result.status.output, recursive=True)
        return result

    def job(self, id: str) -> AsyncJobHandle:
        return AsyncJobHandle(self._connection, id)

    async def jobs(self, *, limit: int = 100) -> list[api.JobStatus]:
        """Newest first."""
        return (await self._call("GET", "/v1/jobs", api.JobList, limit=limit)).jobs

    async def checkpoint(self, name: str) -> CheckpointInfo:
        """Tell how far the continuous jobs of this name have come."""
        return await self._call("GET", _checkpoint_route(name), CheckpointInfo)

    async def checkpoints(self) -> list[CheckpointSummary]:
        return await resources.summaries(self._connection, "checkpoints", CheckpointList)

    async def delete_checkpoint(self, name: str) -> None:
        """Delete it with its state, so that the next job of this name starts afresh."""
        await self._call("DELETE", _checkpoint_route(name), api.Dropped)

    async def create_table(
        self,
        name: str,
        *,
        versions: int = 1,
        ttl: float | timedelta | None = None,
        splits: Iterable[Any] = (),
        region_size: int | str = limits.DEFAULT_REGION_BYTES,
        families: dict[str, dict[str, Any]] | None = None,
    ) -> AsyncTable:
        """Create a table that keeps `versions` of each cell, each for `ttl` seconds."""
        given = {"versions": versions, "ttl": ttl, "region_size": region_size}
        await tables.create(self._connection, name, splits, given | {"families": families or {}})
        return self.table(name)

    def table(self, name: str) -> AsyncTable:
        """A handle for a table. If there is no such table, its methods raise `NotFound`."""
        return self._table(table_api.checked_name(name))

    async def tables(self) -> list[table_api.TableSummary]:
        return await resources.summaries(self._connection, "tables", table_api.TableList)

    async def drop_table(self, name: str) -> None:
        """Move a table to the trash."""
        await self._call("DELETE", tables.route(name), api.Dropped)

    async def restore_table(self, name: str) -> AsyncTable:
        """Bring back the table that was last dropped or overwritten under this name."""
        await self._call("POST", tables.route(name) + "/restore", table_api.TableInfo)
        return self.table(name)

    async def create_topic(
        self,
        name: str,
        *,
        partitions: int = 1,
        retention: float | timedelta | None = topic_api.WEEK_S,
        retention_size: int | str | None = None,
    ) -> AsyncTopic:
        """Create a topic whose partitions keep records for `retention` seconds, or up to a size."""
        given = {"partitions": partitions, "retention": retention, "retention_size": retention_size}
        await topics.create(self._connection, name, given)
        return self.topic(name)

    def topic(self, name: str) -> AsyncTopic:
        """A handle for a topic. If there is no such topic, its methods raise `NotFound`."""
        return self._topic(topic_api.checked_name(name))

    async def topics(self) -> list[topic_api.TopicSummary]:
        return await resources.summaries(self._connection, "topics", topic_api.TopicList)

    async def drop_topic(self, name: str) -> None:
        """Move a topic to the trash."""
        await self._call("DELETE", topics.route(name), api.Dropped)

    async def restore_topic(self, name: str) -> AsyncTopic:
        """Bring back the topic that was last dropped or overwritten under this name."""
        await self._call("POST", topics.route(name) + "/restore", topic_api.TopicSummary)
        return self.topic(name)

    async def create_index(
        self, name: str, *, fields: dict[str, str], shards: int = 1
    ) -> AsyncIndex:
        """Create an index. `fields` has the type of each field that can be searched."""
        await indexes.create(self._connection, name, {"fields": fields, "shards": shards})
        return self.index(name)

    def index(self, name: str) -> AsyncIndex:
        """A handle for an index. If there is no such index, its methods raise `NotFound`."""
        return self._index(index_api.checked_name(name))

    async def indexes(self) -> list[index_api.IndexSummary]:
        return await resources.summaries(self._connection, "indexes", index_api.IndexList)

    async def drop_index(self, name: str) -> None:
        """Move an index to the trash."""
        await self._call("DELETE", indexes.route(name), api.Dropped)

    async def restore_index(self, name: str) -> AsyncIndex:
        """Bring back the index that was last dropped or overwritten under this name."""
        await self._call("POST", indexes.route(name) + "/restore", index_api.IndexSummary)
        return self.index(name)

    async def cluster(self) -> api.ClusterStatus:
        return await self._call("GET", "/v1/cluster", api.ClusterStatus)

    async def fsck(self, *, purge: bool = False) -> api.Health:
        method, path = ("POST", "/v1/fsck/purge") if purge else ("GET", "/v1/fsck")
        return await self._call(method, path, api.Health)

    async def drain(self, worker: str, *, draining: bool = True) -> api.WorkerStatus:
        path = f"/v1/workers/{quote(worker, safe='')}/drain"
        return await self._call("POST", path, api.WorkerStatus, api.Drain(draining=draining))

    async def forget(self, worker: str) -> None:
        await self._call("DELETE", f"/v1/workers/{quote(worker, safe='')}", api.ClusterStatus)

    async def rebalance(self) -> None:
        await self._call("POST", "/v1/rebalance", api.ClusterStatus)

    async def failover(self, to: str | None = None) -> str:
        """Hand over to the standby at `to`, or to any. Returns its URL once it is active."""
        return await admin.failover(self._connection, to)

    async def create_token(
        self,
        name: str,
        role: api.Role,
        *,
        paths: Iterable[str] | None = None,
        expires: float | timedelta | str | None = None,
    ) -> str:
        """Make a named token, and return it. `expires` is seconds, a `timedelta` or "90d"."""
        reach = [paths] if isinstance(paths, str) else None if paths is None else list(paths)
        given = {"name": name, "role": role, "paths": reach, "expires": expires}
        wanted = checked(resources.plain_settings(given), api.CreateToken)
        return (await self._call("POST", "/v1/tokens", api.NewToken, wanted)).token

    async def tokens(self) -> list[api.TokenInfo]:
        return await resources.summaries(self._connection, "tokens", api.TokenList)

    async def revoke_token(self, name: str) -> None:
        """Revoke a named token, and cancel its jobs."""
        await self._call("DELETE", f"/v1/tokens/{quote(name, safe='')}", api.Dropped)

    async def audit(self, *, user: str | None = None, limit: int = 100) -> list[api.AuditEntry]:
        """Who changed or ran what, newest first."""
        return await admin.audit(self._connection, user, limit)

    async def backup(self, target: PathLike) -> None:
        """Save a copy of the coordinator's metadata."""
        await transfers.save(self._connection.stream("/v1/backup"), Path(target), _unwatched)
        if (saved := Path(target).resolve()).is_file():
            for path in saved, saved.parent:
                await asyncio.to_thread(durable.sync, path)
