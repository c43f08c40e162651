"""A runner's HTTP requests to workers. They block, and their connections are kept for reuse.

Nothing here uses a proxy or follows a redirect. The only request that is sent twice is one that
found its kept connection closed; after any other failure, the caller decides where to turn.
"""

import logging
import os
import queue
import ssl
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, partial
from urllib.parse import urlsplit

import msgspec
import urllib3
from urllib3 import BaseHTTPResponse
from urllib3.exceptions import HTTPError

from asyncmr.base import errors
from asyncmr.wire import tls
from asyncmr.wire.api import ErrorBody
from asyncmr.wire.protocol import Assignment

Body = bytes | Iterator[bytes] | None
_KEPT_WORKERS = 32
_KEPT_PER_WORKER = 4
_CLOSED_BY_SERVER = ConnectionError, ssl.SSLEOFError
_NO_RETRIES = urllib3.Retry(total=False)

# A job that logs at DEBUG would otherwise find a line in its log for each MiB that it reads.
_is_sending = ContextVar("is_sending", default=False)
logging.getLogger("urllib3.connectionpool").addFilter(lambda _: not _is_sending.get())


def own_route(assignment: Assignment, name: str) -> str:
    """The URL at which the runner's own worker serves this attempt."""
    return f"{assignment.worker_url}/internal/attempts/{assignment.launch.attempt}/{name}"


@contextmanager
def request(
    assignment: Assignment, method: str, url: str, timeout_s: float | None, body: Body = None
) -> Iterator[BaseHTTPResponse]:
    """Every network failure becomes `Unavailable`, also while the response is being read.

    `timeout_s` limits each silence, not the whole transfer.
    """
    try:
        response = _send(assignment, method, url, timeout_s, body)
        try:
            if response.status >= 300:
                raise _refusal(response)
            yield response
            response.drain_conn()  # A connection is kept only once its response is read to the end.
        finally:
            response.close()
            response.release_conn()
    except HTTPError as error:
        reason = errors.describe(error.__context__ or error)
        raise errors.Unavailable(f"{urlsplit(url).netloc}: {reason}") from None


def _new_pools(trust: ssl.SSLContext | None) -> urllib3.PoolManager:
    return urllib3.PoolManager(_KEPT_WORKERS, maxsize=_KEPT_PER_WORKER, ssl_context=trust)


@cache
def _kept_pools(trust: ssl.SSLContext | None, pid: int) -> urllib3.PoolManager:
    """Each process has its own, so that a forked child never talks on its parent's sockets."""
    return _new_pools(trust)


def _send(
    assignment: Assignment, method: str, url: str, timeout_s: float | None, body: Body
) -> BaseHTTPResponse:
    trust = tls.trusting(assignment.tls_authority) if url.startswith("https:") else None
    # A stream cannot be sent again, so it does not risk a kept connection.
    pools = _new_pools(trust) if isinstance(body, Iterator) else _kept_pools(trust, os.getpid())
    send = partial(
        pools.urlopen,
        method,
        url,
        body=body,
        headers={"Authorization": f"Bearer {assignment.credential}"},
        timeout=timeout_s,
        retries=_NO_RETRIES,
        redirect=False,
        preload_content=False,
        decode_content=False,
    )
    may_be_kept = pools.connection_from_url(url).num_requests > 0
    sending = _is_sending.set(True)
    try:
        return send()
    except HTTPError as error:
        if not (may_be_kept and isinstance(error.__context__, _CLOSED_BY_SERVER)):
            raise
        pools.clear()  # The other kept connections may be just as dead.
        return send()
    finally:
        _is_sending.reset(sending)


def _refusal(response: BaseHTTPResponse) -> errors.Error:
    try:
        error = msgspec.json.decode(response.read(), type=ErrorBody).error
    except msgspec.DecodeError:
        return errors.Unavailable(f"the worker answered {response.status}")
    # Whatever else a worker refuses, the job itself is not at fault.
    failure = errors.from_code(error.code, error.message)
    is_specific = isinstance(failure, errors.NoSpace | errors.DataLost | errors.BadInput)
    return failure if is_specific else errors.Unavailable(error.message)


class _Abandoned(Exception):
    """Breaks an upload off, so that the worker does not take it for complete."""


class Upload:
    """A PUT whose body is given piece by piece. urllib3 pulls a body, so it runs in a thread."""

    def __init__(self, assignment: Assignment, url: str) -> None:
        self._pieces: queue.SimpleQueue[bytes | _Abandoned | None] = queue.SimpleQueue()
        self._room = threading.Semaphore()  # One piece may wait while another is being sent.
        self._answer: Future[bytes] = Future()
        threading.Thread(target=self._run, args=(assignment, url), daemon=True).start()

    def send(self, piece: bytes) -> None:
        """Raises the worker's reason if it has refused the upload."""
        if not self._answer.done():
            self._room.acquire()
        if self._answer.done():
            self._answer.result()
        self._pieces.put(piece)

    def finish(self) -> bytes:
        """End the body, and return the worker's answer."""
        self._pieces.put(None)
        return self._answer.result()

    def abandon(self) -> None:
        self._pieces.put(_Abandoned())

    def _body(self) -> Iterator[bytes]:
        while (piece := self._pieces.get()) is not None:
            if isinstance(piece, _Abandoned):
                raise piece
            self._room.release()
            yield piece

    def _run(self, assignment: Assignment, url: str) -> None:
        try:
            with request(assignment, "PUT", url, None, self._body()) as response:
                answer = response.read()
            self._answer.set_result(answer)
        except Exception as error:
            self._answer.set_exception(error)
        self._room.release()
