"""Gives each error one of S3's codes, and that code's status."""

from asyncmr.base import errors

_OF_OURS: list[tuple[type[errors.Error], str]] = [
    (errors.InvalidRequest, "InvalidArgument"),
    (errors.Unauthorized, "InvalidAccessKeyId"),
    (errors.Forbidden, "AccessDenied"),
    (errors.NotFound, "NoSuchKey"),
    (errors.PreconditionFailed, "PreconditionFailed"),
    (errors.Conflict, "ConditionalRequestConflict"),
    (errors.Unavailable, "ServiceUnavailable"),
    (errors.NoSpace, "InsufficientStorage"),
    (errors.Error, "InternalError"),
]
_STATUSES = {  # Any other code has 400.
    "AccessDenied": 403,
    "InvalidAccessKeyId": 403,
    "RequestTimeTooSkewed": 403,
    "SignatureDoesNotMatch": 403,
    "NoSuchBucket": 404,
    "NoSuchKey": 404,
    "NoSuchUpload": 404,
    "MethodNotAllowed": 405,
    "BucketAlreadyExists": 409,
    "BucketAlreadyOwnedByYou": 409,
    "BucketNotEmpty": 409,
    "ConditionalRequestConflict": 409,
    "MissingContentLength": 411,
    "PreconditionFailed": 412,
    "InvalidRange": 416,
    "InternalError": 500,
    "NotImplemented": 501,
    "ServiceUnavailable": 503,
    "InsufficientStorage": 507,
}


def code_and_status(error: errors.Error) -> tuple[str, int]:
    code = error.code
    if code.islower():  # S3's own codes have capitals.
        code = next(name for kind, name in _OF_OURS if isinstance(error, kind))
    return code, _STATUSES.get(code, 400)
