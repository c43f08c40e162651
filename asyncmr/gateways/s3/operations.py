"""Chooses a request's operation. A parameter or an Amazon header that it lacks is refused."""

from typing import Literal, NamedTuple

from asyncmr.gateways.s3 import buckets, checksums, listings, multipart, reads, writes
from asyncmr.gateways.s3.call import Function
from asyncmr.gateways.s3.request import STORED_HEADERS, USER_METADATA, Request
from asyncmr.wire.objects import S3Error


class _Operation(NamedTuple):
    method: str
    on: Literal["service", "bucket", "object"]
    marks: str  # The parameters or headers that tell it from the operations listed after it.
    function: Function
    parameters: str = ""


_LIST = "prefix delimiter encoding-type"
_READ = "versionId partNumber " + " ".join(f"response-{name}" for name in STORED_HEADERS)
_OPERATIONS = [
    _Operation("GET", "service", "", buckets.list_buckets, "prefix max-buckets continuation-token"),
    _Operation("PUT", "bucket", "", buckets.create_bucket),
    _Operation("HEAD", "bucket", "", buckets.head_bucket),
    _Operation("DELETE", "bucket", "", buckets.delete_bucket),
    _Operation("POST", "bucket", "delete", writes.delete_objects),
    _Operation("GET", "bucket", "location", buckets.get_location),
    _Operation("GET", "bucket", "versioning", buckets.get_versioning),
    _Operation(
        "GET",
        "bucket",
        "versions",
        listings.list_versions,
        f"{_LIST} max-keys key-marker version-id-marker",
    ),
    _Operation(
        "GET",
        "bucket",
        "uploads",
        listings.list_uploads,
        f"{_LIST} max-uploads key-marker upload-id-marker",
    ),
    _Operation(
        "GET",
        "bucket",
        "list-type",
        listings.list_objects_v2,
        f"{_LIST} max-keys continuation-token start-after fetch-owner",
    ),
    _Operation("GET", "bucket", "", listings.list_objects, f"{_LIST} max-keys marker"),
    _Operation("POST", "object", "uploads", multipart.create_upload),
    _Operation("POST", "object", "uploadId", multipart.complete_upload),
    _Operation("PUT", "object", "uploadId x-amz-copy-source", multipart.copy_part, "partNumber"),
    _Operation("PUT", "object", "uploadId", multipart.upload_part, "partNumber"),
    _Operation("GET", "object", "uploadId", multipart.list_parts, "max-parts part-number-marker"),
    _Operation("DELETE", "object", "uploadId", multipart.abort_upload),
    _Operation("GET", "object", "attributes", reads.get_attributes, "versionId"),
    _Operation("GET", "object", "tagging", reads.get_tagging, "versionId"),
    _Operation("GET", "object", "", reads.get_object, _READ),
    _Operation("HEAD", "object", "", reads.get_object, _READ),
    _Operation("PUT", "object", "x-amz-copy-source", writes.copy_object),
    _Operation("PUT", "object", "", writes.put_object),
    _Operation("DELETE", "object", "", writes.delete_object, "versionId"),
]
# Of a presigned URL of version 2, which may repeat two headers.
_SIGNING_PARAMETERS = {"AWSAccessKeyId", "Expires", "Signature", "content-md5", "content-type"}
# Without their `x-amz-`. Each is either used, or asks for nothing that we lack.
_HEADERS = {
    *("algorithm", "credential", "date", "expires", "signature", "signedheaders"),
    *("content-sha256", "decoded-content-length", "trailer", "sdk-checksum-algorithm"),
    *("checksum-algorithm", "checksum-mode", "checksum-type", "mp-object-size"),
    *(name.removeprefix("x-amz-") for name in checksums.HEADERS),
    *("copy-source", "copy-source-range", "copy-source-if-match", "copy-source-if-none-match"),
    *("copy-source-if-modified-since", "copy-source-if-unmodified-since", "metadata-directive"),
    *("max-parts", "object-attributes", "part-number-marker", "optional-object-attributes"),
    *("api-version", "user-agent", "te", "request-payer", "tagging-directive"),
    "bypass-governance-retention",
}
# To ignore one of these would replace or delete what the client means to keep.
_NOT_ON_WRITES = {"content-range", "if-unmodified-since"}
# Clients send these by default, with values that say what holds here anyway.
_DEFAULTS = {
    "acl": ("private", "bucket-owner-full-control"),
    "bucket-object-lock-enabled": ("false",),
    "object-ownership": ("bucketownerenforced",),
    "storage-class": ("standard",),
}


def function_for(request: Request) -> Function:
    on = "object" if request.key else "bucket" if request.bucket else "service"
    given = request.query.keys() | (request.headers.keys() & {"x-amz-copy-source"})
    for operation in _OPERATIONS:
        if operation[:2] == (request.method, on) and given >= set(operation.marks.split()):
            _check_parameters(request, {*operation.marks.split(), *operation.parameters.split()})
            _check_headers(request)
            return operation.function
    if request.method == "POST" and on != "service":  # Such as a browser's form, or a Select.
        raise S3Error("NotImplemented", "this kind of POST is not supported")
    raise S3Error("MethodNotAllowed", f"{request.method} is not allowed here")


def _check_parameters(request: Request, known: set[str]) -> None:
    for name in request.query.keys() - known - _SIGNING_PARAMETERS:
        if not name.lower().startswith("x-"):  # S3 leaves such names to its clients.
            raise S3Error("NotImplemented", f"{request.method} with {name!r:.80} is not supported")
    writes.check_version(request.query.get("versionId"))


def _check_headers(request: Request) -> None:
    if request.method in ("PUT", "DELETE") and (lacking := _NOT_ON_WRITES & request.headers.keys()):
        raise S3Error("NotImplemented", f"{request.method} with {min(lacking)} is not supported")
    for header, value in request.headers.items():
        name = header.removeprefix("x-amz-")
        if name == header or name in _HEADERS or header.startswith(USER_METADATA):
            continue
        if name == "security-token" and value:
            raise S3Error("InvalidToken", "there are no session tokens: unset AWS_SESSION_TOKEN")
        if value.lower() not in ("", *_DEFAULTS.get(name, ())):
            raise S3Error("NotImplemented", f"the header {header!r:.80} is not supported")
