"""Multipart uploads. Each part is a hidden file, and the object takes over their blocks."""

import secrets
import time
from collections.abc import Iterator

import msgspec

from asyncmr.base import errors, limits, paths
from asyncmr.coordinator.objects import keys, listings
from asyncmr.storage.metadata import namespace, trash
from asyncmr.storage.metadata.database import Transaction
from asyncmr.storage.metadata.namespace import Inode
from asyncmr.wire.objects import (
    Attributes,
    Joined,
    Listing,
    ListParts,
    ListUploads,
    MultipartUpload,
    Part,
    PartList,
    PutPart,
    S3Error,
    Staged,
)
from asyncmr.wire.tasks import Block
from asyncmr.wire.users import User


def _folder(upload: str) -> str:
    return f"{paths.MULTIPART}/{upload}"


def _part_name(number: int) -> str:
    return f"{number:05}"


def create(tx: Transaction, user: User, bucket: str, upload: MultipartUpload) -> str:
    upload.initiated, upload.initiator = time.time(), user.name
    upload.id = f"{time.time_ns():016x}{secrets.token_hex(12)}"  # A key's uploads sort by age.
    row = upload.id, bucket, upload.key, upload.initiated, msgspec.msgpack.encode(upload)
    tx.rows("INSERT INTO multipart_uploads VALUES (?, ?, ?, ?, ?)", *row)
    namespace.make_directories(tx, _folder(upload.id))
    return upload.id


def get(tx: Transaction, bucket: str, key: str, upload: str) -> MultipartUpload:
    keys.find_bucket(tx, bucket)
    query = "SELECT record FROM multipart_uploads WHERE id = ? AND bucket = ? AND key = ?"
    if record := tx.value(query, upload, bucket, key):
        return msgspec.msgpack.decode(record, type=MultipartUpload)
    raise S3Error("NoSuchUpload", "the upload has been completed or aborted, or was never begun")


def staged_file(tx: Transaction, staged: Staged) -> Inode:
    if inode := namespace.find(tx, staged.path):
        return inode
    raise errors.Unavailable("the uploaded data was deleted before it could be used")


def put_part(tx: Transaction, bucket: str, wanted: PutPart) -> None:
    get(tx, bucket, wanted.key, wanted.upload)
    file = staged_file(tx, wanted.source)
    path = f"{_folder(wanted.upload)}/{_part_name(wanted.number)}"
    if namespace.find(tx, path):
        trash.delete(tx, path)
    namespace.attach(tx, file, path)
    namespace.set_attributes(tx, file, msgspec.msgpack.encode(Attributes(wanted.content)))
    tx.rows("UPDATE multipart_uploads SET last_used = ? WHERE id = ?", time.time(), wanted.upload)


def _part_files(tx: Transaction, upload: str, after: int = 0, limit: int = -1) -> list[Inode]:
    folder = namespace.find(tx, _folder(upload))
    return namespace.children(tx, folder, _part_name(after), limit) if folder else []


def list_parts(tx: Transaction, bucket: str, wanted: ListParts) -> PartList:
    def part(file: Inode) -> Part:
        content = msgspec.msgpack.decode(file.attributes or b"", type=Attributes).content
        return Part(int(file.name), file.modified, content, file.id)

    upload = get(tx, bucket, wanted.key, wanted.upload)
    return PartList(upload, list(map(part, _part_files(tx, upload.id, wanted.after, wanted.limit))))


def blocks_of(tx: Transaction, bucket: str, key: str, joined: Joined) -> list[Block]:
    get(tx, bucket, key, joined.upload)
    files = {file.id: file for file in _part_files(tx, joined.upload)}
    if not files.keys() >= set(joined.inodes):
        raise S3Error("InvalidPart", "a part was replaced while the upload was being completed")
    return [block for inode in joined.inodes for block in namespace.blocks_of(tx, files[inode])]


def list_uploads(tx: Transaction, user: User, bucket: str, wanted: ListUploads) -> Listing:
    def walk(start: str) -> Iterator[tuple[str, MultipartUpload]]:
        position = start, wanted.after_id * (start == wanted.after)
        query = (
            "SELECT key, id, record FROM multipart_uploads WHERE bucket = ? AND (key, id) > (?, ?)"
            " ORDER BY key, id LIMIT 32"
        )
        while rows := tx.rows(query, bucket, *position):
            for key, _, record in rows:
                if user.reaches(keys.path_of(bucket, key)):
                    yield key, msgspec.msgpack.decode(record, type=MultipartUpload)
            position = rows[-1][:2]

    keys.find_bucket(tx, bucket)
    listing, found = listings.page(walk, wanted, wanted.after + "\0" * (not wanted.after_id))
    listing.uploads = [upload for _, upload in found]
    if listing.next and found and listing.next[0] == found[-1][0]:
        listing.next = found[-1][0], found[-1][1].id
    return listing


def remove(tx: Transaction, upload: str) -> None:
    tx.rows("DELETE FROM multipart_uploads WHERE id = ?", upload)
    if namespace.find(tx, _folder(upload)):
        trash.delete(tx, _folder(upload))


def abort_all(tx: Transaction, bucket: str) -> None:
    for upload in tx.column("SELECT id FROM multipart_uploads WHERE bucket = ?", bucket):
        remove(tx, upload)


def expire(tx: Transaction, now: float) -> None:
    """Abort a few of the uploads whose clients have gone."""
    query = "SELECT id FROM multipart_uploads WHERE last_used < ? LIMIT 10"
    for upload in tx.column(query, now - limits.S3_IDLE_UPLOAD_S):
        remove(tx, upload)
