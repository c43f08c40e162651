"""A runner's requests to workers. They block, and need no aiohttp."""

import http.client
import ssl
from collections.abc import Iterator
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

import msgspec

from asyncmr.base import errors
from asyncmr.wire import tls
from asyncmr.wire.api import ErrorBody
from asyncmr.wire.protocol import Assignment

NETWORK_ERRORS = ConnectionError, TimeoutError, http.client.HTTPException, ssl.SSLError


def begin(
    assignment: Assignment, method: str, url: str, timeout_s: float | None
) -> http.client.HTTPConnection:
    """A request whose headers are still open."""
    parts = urlsplit(url)
    connection = http.client.HTTPConnection(parts.netloc, timeout=timeout_s)
    if parts.scheme == "https":
        trust = tls.trusting(assignment.tls_authority)
        connection = http.client.HTTPSConnection(parts.netloc, timeout=timeout_s, context=trust)
    try:
        connection.connect()
    except OSError as error:
        raise ConnectionError(errors.describe(error)) from None
    connection.putrequest(method, parts.path + (parts.query and "?" + parts.query))
    connection.putheader("Authorization", f"Bearer {assignment.credential}")
    return connection


def answer(connection: http.client.HTTPConnection) -> http.client.HTTPResponse:
    response = connection.getresponse()
    if response.status >= 400:
        try:
            error = msgspec.json.decode(response.read(), type=ErrorBody).error
        except msgspec.DecodeError:
            raise errors.Unavailable(f"the worker answered {response.status}") from None
        # Whatever a worker refuses, the job itself is not at fault.
        failure = errors.from_code(error.code, error.message)
        is_specific = isinstance(failure, errors.NoSpace | errors.DataLost)
        raise failure if is_specific else errors.Unavailable(error.message)
    return response


@contextmanager
def request(
    assignment: Assignment, url: str, timeout_s: float | None, body: object = None
) -> Iterator[http.client.HTTPResponse]:
    """GET, or POST if there is a body. Every network failure becomes `Unavailable`."""
    data = b"" if body is None else msgspec.json.encode(body)
    try:
        with closing(begin(assignment, "POST" if data else "GET", url, timeout_s)) as connection:
            connection.putheader("Content-Length", str(len(data)))
            connection.endheaders(data)
            yield answer(connection)
    except NETWORK_ERRORS as error:
        raise errors.Unavailable(f"{urlsplit(url).netloc}: {errors.describe(error)}") from None


def own_route(assignment: Assignment, name: str) -> str:
    return f"{assignment.worker_url}/internal/attempts/{assignment.launch.attempt}/{name}"
