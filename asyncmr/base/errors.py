"""Errors, sorted by what the caller should do. Each has one REST code and status."""

import errno
from typing import ClassVar


class Error(Exception):
    """The base of every error that asyncmr raises on purpose."""

    code = "error"
    http_status: ClassVar[int] = 500


class InvalidRequest(Error, ValueError):
    """The request cannot work as written: fix it."""

    code = "invalid"
    http_status = 400


class TooLarge(InvalidRequest):
    """The request is past one of the stated limits."""

    code = "too_large"
    http_status = 413


class BadQuery(InvalidRequest):
    """A search's query is malformed, or names an unknown field. The message shows where."""

    code = "bad_query"


class Unauthorized(Error):
    """The token is missing or wrong."""

    code = "unauthorized"
    http_status = 401


class Forbidden(Error):
    """The token is valid, but its role or its paths do not allow the request."""

    code = "forbidden"
    http_status = 403


class NotFound(Error, FileNotFoundError):
    """No such path, job, worker, table, row, topic, record, index, checkpoint or token."""

    code = "not_found"
    http_status = 404


class Conflict(Error):
    """The request conflicts with the current state of what it names."""

    code = "conflict"
    http_status = 409


class AlreadyExists(Conflict, FileExistsError):
    """The path or the name is taken."""

    code = "exists"


class PreconditionFailed(Conflict):
    """The path does not meet the condition in the request's `If-` header."""

    code = "precondition_failed"
    http_status = 412


class Unavailable(Error):
    """A machine cannot be reached, or the cluster has too few workers: try again later."""

    code = "unavailable"
    http_status = 503


class NotOwner(Unavailable):
    """The server does not serve this shard now: look up its owner again."""

    code = "not_owner"


class NotAnswered(NotOwner):
    """The coordinator passed a call on to the shard's owner, which may have carried it out."""

    code = "not_answered"


class NotActive(Unavailable):
    """This coordinator is not the active one, and cannot reach it: try again, or try another."""

    code = "not_active"


class NoSpace(Error):
    """The workers' disks are full."""

    code = "no_space"
    http_status = 507
    ERRNOS = errno.ENOSPC, errno.EDQUOT, errno.EFBIG


class DataLost(Error):
    """No worker has a good replica of a block."""

    code = "data_lost"
    http_status = 502


class BadInput(Error):
    """A job's input cannot be read in its format, so trying again would not help."""

    code = "bad_input"
    http_status = 422


# No job is to blame for these, and they may pass: a worker with a good replica can come back.
MACHINE_ERRORS = Unavailable, NoSpace, DataLost

_ERRORS_WITH_CODES = (
    InvalidRequest,
    TooLarge,
    BadQuery,
    Unauthorized,
    Forbidden,
    NotFound,
    Conflict,
    AlreadyExists,
    PreconditionFailed,
    Unavailable,
    NotOwner,
    NotAnswered,
    NotActive,
    NoSpace,
    DataLost,
    BadInput,
)


def from_code(code: str, message: str) -> Error:
    """Rebuilds an error from the code and message that another process sent."""
    error = next((kind for kind in _ERRORS_WITH_CODES if kind.code == code), Error)(message)
    error.code = code
    return error


def describe(error: BaseException) -> str:
    """Returns an error's message, or the name of its class if it has none, as a timeout does."""
    text = str(error) or type(error).__name__
    if "CERTIFICATE_VERIFY_FAILED" in text:
        return f"{text}; to trust a private authority, give the caller ASYNCMR_TLS_CA"
    return text
