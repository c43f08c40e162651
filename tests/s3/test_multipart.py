import base64
import hashlib
import io
import random
import zlib

import pytest

from asyncmr.base import limits
from asyncmr.coordinator.objects import multipart
from asyncmr.storage.metadata.database import Database
from asyncmr.wire.objects import MultipartUpload
from asyncmr.wire.users import ADMIN
from support.s3 import Bucket, connect, refused, start_gateway
from support.waiting import until

LARGE = random.Random(1).randbytes(5 << 20)


class Upload:
    def __init__(self, bucket, key="f", **arguments):
        self.bucket = bucket
        self.id = bucket.create_multipart_upload(Key=key, **arguments)["UploadId"]
        self.named = {"Key": key, "UploadId": self.id}

    def add(self, number, data, **arguments):
        sent = self.bucket.upload_part(PartNumber=number, Body=data, **self.named, **arguments)
        return {"PartNumber": number, "ETag": sent["ETag"]}

    def complete(self, *parts, **arguments):
        return self.bucket.complete_multipart_upload(
            MultipartUpload={"Parts": parts}, **self.named, **arguments
        )


def test_parts_come_in_any_order_and_may_be_replaced(bucket, client, home):
    upload = Upload(bucket, Metadata={"a": "1"})
    last, _, _ = upload.add(9, b"end"), upload.add(2, b"old"), upload.add(5, b"unused")
    first = upload.add(2, LARGE)
    page = bucket.list_parts(MaxParts=1, PartNumberMarker=2, **upload.named)

    assert ([p["Size"] for p in page["Parts"]], page["IsTruncated"]) == ([6], True)
    assert bucket.list_keys() == []
    etag = upload.complete(first, last)["ETag"]
    digests = hashlib.md5(LARGE).digest() + hashlib.md5(b"end").digest()
    assert etag == f'"{hashlib.md5(digests).hexdigest()}-2"'
    assert upload.complete(first, last)["ETag"] == etag  # A client may miss the first answer.
    assert client.read(f"{home}/f") == LARGE + b"end"
    assert bucket.get("f", PartNumber=2) == b"end"
    with refused("InvalidPart"):
        bucket.get("f", PartNumber=3)
    assert bucket.head_object(Key="f")["Metadata"] == {"a": "1"}
    assert "Uploads" not in bucket.list_multipart_uploads()


def test_a_refused_completion_leaves_the_upload_open(bucket):
    upload = Upload(bucket)
    one, two = upload.add(1, b"1"), upload.add(2, b"2")
    bucket.put("f", b"earlier")

    for code, parts in {
        "EntityTooSmall": [one, two],
        "InvalidPartOrder": [two, one],
        "InvalidPart": [one | {"ETag": two["ETag"]}],
        "MalformedXML": [],
    }.items():
        with refused(code):
            upload.complete(*parts)
    with refused("PreconditionFailed"):
        upload.complete(two, IfNoneMatch="*")
    upload.complete(two)
    assert bucket.get("f") == b"2"


def test_a_second_completion_with_other_parts_fails(bucket):
    upload = Upload(bucket)
    one, two = upload.add(1, b"1"), upload.add(2, b"2")
    upload.complete(one)

    with refused("NoSuchUpload"):
        upload.complete(two)


def test_a_part_is_copied_from_a_range(bucket):
    bucket.put("source", b"0123456789")
    upload = Upload(bucket)
    source = {"CopySource": f"{bucket.name}/source", "PartNumber": 1, **upload.named}
    with refused("InvalidRange"):
        bucket.upload_part_copy(CopySourceRange="bytes=2-10", **source)
    copied = bucket.upload_part_copy(CopySourceRange="bytes=2-4", **source)["CopyPartResult"]
    upload.complete({"PartNumber": 1, "ETag": copied["ETag"]})

    assert bucket.get("f") == b"234"


def test_uploads_are_listed_in_pages_and_aborted(bucket):
    uploads = [Upload(bucket, key) for key in ("a", "a", "a", "d/b")]
    pages = bucket.s3.get_paginator("list_multipart_uploads").paginate(
        Bucket=bucket.name, PaginationConfig={"PageSize": 2}
    )

    assert list(pages.search("Uploads[].UploadId")) == [upload.id for upload in uploads]
    assert bucket.list_multipart_uploads(Delimiter="/")["CommonPrefixes"] == [{"Prefix": "d/"}]
    bucket.abort_multipart_upload(**uploads[0].named)
    with refused("NoSuchUpload"):
        uploads[0].add(1, b"x")


def test_the_crc_of_the_whole_object_is_checked(bucket):
    upload = Upload(bucket, ChecksumAlgorithm="CRC32", ChecksumType="FULL_OBJECT")
    parts = upload.add(1, LARGE), upload.add(2, b"end")
    crc = base64.b64encode(zlib.crc32(LARGE + b"end").to_bytes(4)).decode()

    with refused("BadDigest"):
        upload.complete(*parts, ChecksumCRC32="AAAAAA==")
    assert upload.complete(*parts, ChecksumCRC32=crc)["ChecksumCRC32"] == crc


def test_boto3s_managed_transfers(bucket):
    data, back = LARGE * 4, io.BytesIO()
    bucket.upload_fileobj(Fileobj=io.BytesIO(data), Key="f")
    bucket.copy(CopySource={"Bucket": bucket.name, "Key": "f"}, Key="g")
    bucket.download_fileobj(Key="g", Fileobj=back)

    assert back.getvalue() == data


@pytest.mark.slow
def test_an_upload_survives_restarts_and_an_abort_frees_its_space(own):
    own.start(workers=1).client.mkdir("/bucket")
    bucket = Bucket(connect(start_gateway(own, own)), "bucket")
    kept, aborted = Upload(bucket), Upload(bucket)
    part, _ = kept.add(1, b"kept"), aborted.add(1, b"aborted")
    own.restart("coordinator", "w1")
    kept.complete(part)
    bucket.abort_multipart_upload(**aborted.named)

    assert bucket.get("f") == b"kept"
    until(lambda: len(own.replicas()) == 1)


async def test_only_idle_uploads_expire(tmp_path):
    def left_after(tx, idle_s):
        upload = MultipartUpload("key", {}, None, "COMPOSITE")
        multipart.create(tx, ADMIN, "bucket", upload)
        multipart.expire(tx, upload.initiated + idle_s)
        return tx.value("SELECT count(*) FROM multipart_uploads")

    database = Database(tmp_path / "metadata.sqlite", on_commit=lambda tx: None)
    try:
        assert await database.write(left_after, limits.S3_IDLE_UPLOAD_S - 1) == 1
        assert await database.write(left_after, limits.S3_IDLE_UPLOAD_S + 1) == 0
    finally:
        database.close()
