"""The blocking client. Each method runs that of `AsyncClient` on a background event loop."""

import functools
import io
import weakref
from collections.abc import Callable, Coroutine, Sequence
from typing import IO, Any, Concatenate, ParamSpec, Self, TypeVar

from asyncmr.base.event_loops import LoopThread
from asyncmr.client.asynchronous import AsyncClient, AsyncJobHandle, PathLike
from asyncmr.client.streams import AsyncFile

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")
_READ_BYTES = 1 << 20


def _blocking(
    method: Callable[Concatenate[Any, Arguments], Coroutine[Any, Any, Value]],
) -> Callable[Concatenate[Any, Arguments], Value]:
    def call(self: Any, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Value:
        value: Value = self._loop.run(method(self._inner, *args, **kwargs))
        return value

    functools.update_wrapper(call, method)
    return call


class JobHandle:
    """A submitted job."""

    def __init__(self, client: "Client", inner: AsyncJobHandle) -> None:
        self.id = inner.id
        self._client = client  # Its loop must outlive this handle.
        self._loop = client._loop
        self._inner = inner

    status = _blocking(AsyncJobHandle.status)
    wait = _blocking(AsyncJobHandle.wait)
    cancel = _blocking(AsyncJobHandle.cancel)
    tasks = _blocking(AsyncJobHandle.tasks)
    logs = _blocking(AsyncJobHandle.logs)


class _File(io.RawIOBase):
    def __init__(self, client: "Client", inner: AsyncFile) -> None:
        self._client = client
        self._inner = client._loop.run(inner.__aenter__())

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._client._loop.run(self._inner.read(len(buffer)))
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        if not self.closed and hasattr(self, "_inner") and self._client._closer.alive:
            self._client._loop.run(self._inner.close())
        super().close()


def _close(loop: LoopThread, inner: AsyncClient) -> None:
    loop.run(inner.close())
    loop.close()


class Client:
    """Talks to a coordinator. `url` and `token` default to ASYNCMR_URL and ASYNCMR_TOKEN.

    While the coordinator is unreachable, a call is tried again for `retry_timeout` seconds.
    """

    def __init__(
        self,
        url: str | None = None,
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
        """Open a file, a directory's files joined, or a list of paths joined, as a stream."""
        return io.BufferedReader(_File(self, self._inner.open(path, start=start)), _READ_BYTES)

    def submit(
        self, job: Any, input: Any, output: PathLike | None = None, **options: Any
    ) -> JobHandle:
        """Start a job: a class, a local `file.py[:Name]`, or a built-in's name."""
        return JobHandle(self, self._loop.run(self._inner.submit(job, input, output, **options)))

    def execute(self, command: Sequence[str], **arguments: Any) -> JobHandle:
        """Start copies of a program. Takes the keywords of `AsyncClient.execute`."""
        return JobHandle(self, self._loop.run(self._inner.execute(command, **arguments)))

    def job(self, id: str) -> JobHandle:
        return JobHandle(self, self._inner.job(id))

    upload = _blocking(AsyncClient.upload)
    write = _blocking(AsyncClient.write)
    read = _blocking(AsyncClient.read)
    download = _blocking(AsyncClient.download)
    stat = _blocking(AsyncClient.stat)
    exists = _blocking(AsyncClient.exists)
    ls = _blocking(AsyncClient.ls)
    glob = _blocking(AsyncClient.glob)
    usage = _blocking(AsyncClient.usage)
    mkdir = _blocking(AsyncClient.mkdir)
    rename = _blocking(AsyncClient.rename)
    delete = _blocking(AsyncClient.delete)
    trash = _blocking(AsyncClient.trash)
    empty_trash = _blocking(AsyncClient.empty_trash)
    restore = _blocking(AsyncClient.restore)
    set_replication = _blocking(AsyncClient.set_replication)
    run = _blocking(AsyncClient.run)
    jobs = _blocking(AsyncClient.jobs)
    cluster = _blocking(AsyncClient.cluster)
    fsck = _blocking(AsyncClient.fsck)
    drain = _blocking(AsyncClient.drain)
    forget = _blocking(AsyncClient.forget)
    rebalance = _blocking(AsyncClient.rebalance)
    backup = _blocking(AsyncClient.backup)
