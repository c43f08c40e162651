"""What the S3 gateway asks of the coordinator: files seen as objects in buckets.

Each change is one transaction, which also checks its conditions. The data of a large object is
first uploaded as a staged file, so its checksums are known before anything is replaced.
"""

from typing import Literal

from msgspec import Struct

from asyncmr.base.errors import Error
from asyncmr.wire.users import User

ChecksumType = Literal["FULL_OBJECT", "COMPOSITE"]


class S3Error(Error):
    """An error with one of S3's own codes, such as `NoSuchKey`."""

    http_status = 409  # From the coordinator. The gateway answers with the status of the code.

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class Checksum(Struct, frozen=True):
    algorithm: str  # Such as CRC32.
    value: str  # In base64. A composite one ends with "-" and the number of parts.
    type: ChecksumType = "FULL_OBJECT"


class Content(Struct, omit_defaults=True):
    """Describes the bytes of an object or of a part."""

    size: int
    etag: str  # Without quotes.
    checksum: Checksum | None = None
    parts: list["Content"] = []
    upload: str = ""  # The id of the multipart upload that made it.


class Attributes(Struct, omit_defaults=True):
    """It is stored, so a new field needs a default."""

    content: Content
    headers: dict[str, str] = {}  # Such as the content type and the user's metadata.


class Object(Struct):
    key: str
    modified: float
    attributes: Attributes
    version: str  # The file's ETag in the REST routes.


class Part(Struct):
    number: int
    modified: float
    content: Content
    inode: int  # Tells it from a later part with the same number.


class MultipartUpload(Struct, omit_defaults=True):
    """It is stored, so a new field needs a default."""

    key: str
    headers: dict[str, str]
    algorithm: str | None
    checksum_type: ChecksumType
    id: str = ""
    initiated: float = 0.0
    initiator: str = ""


class Condition(Struct, omit_defaults=True):
    """The ETags of `If-Match` and `If-None-Match`, without quotes. Either may hold "*"."""

    match: list[str] = []
    none_match: list[str] = []


class Inline(Struct, tag=True):
    data: bytes


class Staged(Struct, tag=True):
    path: str


class Copied(Struct, tag=True):
    bucket: str
    key: str
    version: str


class Joined(Struct, tag=True):
    upload: str
    inodes: list[int]


class ListBuckets(Struct, tag=True):
    pass


class CheckBucket(Struct, tag=True):
    pass


class CreateBucket(Struct, tag=True):
    may_exist: bool


class DeleteBucket(Struct, tag=True):
    pass


class FindObject(Struct, tag=True):
    key: str


class ListObjects(Struct, tag=True):
    prefix: str
    delimiter: str
    after: str
    limit: int


class CheckPut(Struct, tag=True):
    """Asks whether a put would be accepted, before its data is sent."""

    key: str
    condition: Condition


class PutObject(Struct, tag=True):
    key: str
    condition: Condition
    attributes: Attributes
    source: Inline | Staged | Copied | Joined


class DeleteObjects(Struct, tag=True):
    keys: list[tuple[str, Condition]]


class CreateUpload(Struct, tag=True):
    upload: MultipartUpload


class ListUploads(Struct, tag=True):
    prefix: str
    delimiter: str
    after: str
    after_id: str
    limit: int


class ListParts(Struct, tag=True):
    key: str
    upload: str
    after: int
    limit: int
    is_for_writing: bool


class PutPart(Struct, tag=True):
    key: str
    upload: str
    number: int
    content: Content
    source: Staged


class AbortUpload(Struct, tag=True):
    key: str
    upload: str


Operation = (
    ListBuckets
    | CheckBucket
    | CreateBucket
    | DeleteBucket
    | FindObject
    | ListObjects
    | CheckPut
    | PutObject
    | DeleteObjects
    | CreateUpload
    | ListUploads
    | ListParts
    | PutPart
    | AbortUpload
)


class ObjectCall(Struct):
    """An operation on a bucket, for the user whose signature the gateway has checked."""

    user: User
    operation: Operation


class Bucket(Struct):
    name: str
    created: float


class Listing(Struct):
    """One page of objects or of uploads."""

    objects: list[Object] = []
    uploads: list[MultipartUpload] = []
    prefixes: list[str] = []
    next: tuple[str, str] | None = None  # The last key or prefix, and the last upload's id.


class PartList(Struct):
    upload: MultipartUpload
    parts: list[Part]
