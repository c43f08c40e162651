"""The blocking client. Each method runs that of `AsyncClient` on a background event loop."""

import os
import weakref
from collections.abc import Coroutine, Iterator, Sequence
from typing import IO, Any, Self, Unpack

from asyncmr.base.event_loops import LoopThread, blocking
from asyncmr.client import records
from asyncmr.client.asynchronous import AsyncClient, PathLike
from asyncmr.client.indexes import Index
from asyncmr.client.job_handles import JobHandle
from asyncmr.client.streams import opened
from asyncmr.client.tables import Table
from asyncmr.client.topics import Topic
from asyncmr.wire.option_types import JobOptions, ReadingOptions


def _close(loop: LoopThread, inner: AsyncClient) -> None:
    loop.run(inner.close())
    loop.close()


class Client:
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
        self._inner = AsyncClient(url, token, retry_timeout=retry_timeout, tls_ca=tls_ca)
        self._loop = LoopThread()
        self._closer = weakref.finalize(self, _close, self._loop, self._inner)
        self.url = self._inner.url

    def close(self) -> None:
        self._closer()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def open(self, path: PathLike | list[str], *, start: int = 0) -> IO[bytes]:
        """Open a file, a directory's files joined, or a list of paths joined, as a file."""
        return opened(self._inner.open(path, start=start), self._run)

    def _run(self, work: Coroutine[Any, Any, Any]) -> Any:
        """What holds this method keeps the client, and so its loop, alive."""
        return self._loop.run(work)

    def records(
        self, path: PathLike, **options: Unpack[ReadingOptions]
    ) -> Iterator[tuple[Any, Any]]:
        """Yield the (key, value) pairs of a stored input, as a job's `map` would get them."""
        return records.read(self._inner, self._run, os.fspath(path), options)

    def submit(
        self, job: Any, input: Any, output: PathLike | None = None, **options: Unpack[JobOptions]
    ) -> JobHandle:
        """Start a job: a class, a local `file.py[:Name]`, or a built-in's name."""
        return JobHandle(
            self, self._loop, self._loop.run(self._inner.submit(job, input, output, **options))
        )

    def execute(
        self,
        command: Sequence[str],
        *,
        copies: int = 1,
        near: Any = (),
        output: PathLike | None = None,
        **options: Unpack[JobOptions],
    ) -> JobHandle:
        """Start copies of a program. With `near`, each reads its share of those files on stdin."""
        started = self._inner.execute(command, copies=copies, near=near, output=output, **options)
        return JobHandle(self, self._loop, self._loop.run(started))

    def job(self, id: str) -> JobHandle:
        return JobHandle(self, self._loop, self._inner.job(id))

    def create_table(self, name: str, **settings: Any) -> Table:
        """Create a table. Takes the keywords of `AsyncClient.create_table`."""
        return Table(self, self._loop, self._loop.run(self._inner.create_table(name, **settings)))

    def table(self, name: str) -> Table:
        """A handle for a table. If there is no such table, its methods raise `NotFound`."""
        return Table(self, self._loop, self._inner.table(name))

    def restore_table(self, name: str) -> Table:
        """Bring back the table that was last dropped or overwritten under this name."""
        return Table(self, self._loop, self._loop.run(self._inner.restore_table(name)))

    def create_topic(self, name: str, **settings: Any) -> Topic:
        """Create a topic. Takes the keywords of `AsyncClient.create_topic`."""
        return Topic(self, self._loop, self._loop.run(self._inner.create_topic(name, **settings)))

    def topic(self, name: str) -> Topic:
        """A handle for a topic. If there is no such topic, its methods raise `NotFound`."""
        return Topic(self, self._loop, self._inner.topic(name))

    def restore_topic(self, name: str) -> Topic:
        """Bring back the topic that was last dropped or overwritten under this name."""
        return Topic(self, self._loop, self._loop.run(self._inner.restore_topic(name)))

    def create_index(self, name: str, **settings: Any) -> Index:
        """Create an index. Takes the keywords of `AsyncClient.create_index`."""
        return Index(self, self._loop, self._loop.run(self._inner.create_index(name, **settings)))

    def index(self, name: str) -> Index:
        """A handle for an index. If there is no such index, its methods raise `NotFound`."""
        return Index(self, self._loop, self._inner.index(name))

    def restore_index(self, name: str) -> Index:
        """Bring back the index that was last dropped or overwritten under this name."""
        return Index(self, self._loop, self._loop.run(self._inner.restore_index(name)))

    upload = blocking(AsyncClient.upload)
    write = blocking(AsyncClient.write)
    read = blocking(AsyncClient.read)
    download = blocking(AsyncClient.download)
    stat = blocking(AsyncClient.stat)
    exists = blocking(AsyncClient.exists)
    ls = blocking(AsyncClient.ls)
    glob = blocking(AsyncClient.glob)
    usage = blocking(AsyncClient.usage)
    mkdir = blocking(AsyncClient.mkdir)
    rename = blocking(AsyncClient.rename)
    delete = blocking(AsyncClient.delete)
    trash = blocking(AsyncClient.trash)
    empty_trash = blocking(AsyncClient.empty_trash)
    restore = blocking(AsyncClient.restore)
    set_replication = blocking(AsyncClient.set_replication)
    run = blocking(AsyncClient.run)
    jobs = blocking(AsyncClient.jobs)
    checkpoint = blocking(AsyncClient.checkpoint)
    checkpoints = blocking(AsyncClient.checkpoints)
    delete_checkpoint = blocking(AsyncClient.delete_checkpoint)
    cluster = blocking(AsyncClient.cluster)
    fsck = blocking(AsyncClient.fsck)
    drain = blocking(AsyncClient.drain)
    forget = blocking(AsyncClient.forget)
    rebalance = blocking(AsyncClient.rebalance)
    backup = blocking(AsyncClient.backup)
    failover = blocking(AsyncClient.failover)
    create_token = blocking(AsyncClient.create_token)
    tokens = blocking(AsyncClient.tokens)
    revoke_token = blocking(AsyncClient.revoke_token)
    audit = blocking(AsyncClient.audit)
    tables = blocking(AsyncClient.tables)
    drop_table = blocking(AsyncClient.drop_table)
    topics = blocking(AsyncClient.topics)
    drop_topic = blocking(AsyncClient.drop_topic)
    indexes = blocking(AsyncClient.indexes)
    drop_index = blocking(AsyncClient.drop_index)
