"""Buckets and whole objects, through boto3."""

import base64
import hashlib
import os
import random
import zlib
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from email.utils import formatdate

import pytest
from botocore.exceptions import ClientError

from support.s3 import Bucket, connect, refused
from support.waiting import until


def md5(data):
    return f'"{hashlib.md5(data).hexdigest()}"'


def test_a_bucket_is_a_top_level_directory(s3, client):
    bucket = Bucket(s3, os.urandom(6).hex())
    bucket.create_bucket()
    bucket.put("a/b")

    assert client.stat(f"/{bucket.name}").type == "directory"
    assert [b["Name"] for b in s3.list_buckets(Prefix=bucket.name)["Buckets"]] == [bucket.name]
    with refused("BucketNotEmpty"):
        bucket.delete_bucket()
    bucket.delete_object(Key="a/b")
    bucket.delete_bucket()
    with refused("NoSuchBucket"):
        bucket.put("a")
    with refused("InvalidBucketName"):
        s3.create_bucket(Bucket="Not_Valid")
    with refused("NoSuchBucket"):
        s3.list_objects_v2(Bucket=".asyncmr")


@pytest.mark.parametrize("size", [0, 1, 65536, 65537, 5 << 20])
def test_an_object_is_a_file(bucket, client, home, size):
    data, key = random.Random(size).randbytes(size), "a b/é+%20?&#<>.txt"
    stored = {"ContentType": "text/x-é".encode().hex(), "Metadata": {"by": "ann"}}

    assert bucket.put(key, data, **stored) == md5(data)
    head = bucket.head_object(Key=key)
    assert {name: head[name] for name in stored} == stored
    assert (head["ETag"], head["ContentLength"]) == (md5(data), size)
    assert bucket.get(key) == client.read(f"{home}/{key}") == data
    assert bucket.list_keys() == [key]


def test_a_job_reads_objects_and_its_output_is_objects(bucket, client, home):
    bucket.put("in/a", b"x y x\n")
    client.run("wordcount", f"{home}/in", f"{home}/out", reducers=1)

    [part] = bucket.list_keys(Prefix="out/part")
    assert bucket.get(part) == b"x\t2\ny\t1\n"
    assert "-" in bucket.head_object(Key=part)["ETag"]  # So that no client takes it for an MD5.


def test_an_append_changes_the_etag_and_drops_the_checksum(bucket, cluster, home):
    before = bucket.put("f", b"a")
    cluster.http("POST", f"/webhdfs/v1{home}/f?op=APPEND&data=true", b"b")

    assert bucket.head_object(Key="f")["ETag"] != before
    assert bucket.get("f", ChecksumMode="ENABLED") == b"ab"


def test_what_is_replaced_or_deleted_goes_to_the_trash(bucket, client, home):
    bucket.put("f", b"1")
    bucket.put("f", b"2")
    bucket.delete_object(Key="f")
    bucket.delete_object(Key="f")

    assert sum(entry.path == f"{home}/f" for entry in client.trash()) == 2
    with refused("NoSuchKey"):
        bucket.get("f")


def test_ranges(bucket):
    bucket.put("f", b"0123456789")
    wanted = {"2-4": b"234", "7-": b"789", "-2": b"89", "8-99": b"89", "-99": b"0123456789"}

    assert {text: bucket.get("f", Range=f"bytes={text}") for text in wanted} == wanted
    with refused("InvalidRange"):
        bucket.get("f", Range="bytes=10-")


def test_conditions_on_reads(bucket):
    etag = bucket.put("f", b"x")
    now = bucket.head_object(Key="f")["LastModified"]
    before = now - timedelta(seconds=1)

    assert bucket.get("f", IfMatch=etag, IfUnmodifiedSince=before) == b"x"
    assert bucket.get("f", IfNoneMatch='"other"', IfModifiedSince=now) == b"x"
    for condition in {"IfNoneMatch": etag}, {"IfModifiedSince": now}:
        with refused("304"):
            bucket.get("f", **condition)
    for condition in {"IfMatch": '"other"'}, {"IfUnmodifiedSince": before}:
        with refused("PreconditionFailed"):
            bucket.get("f", **condition)


@pytest.mark.parametrize("size", [10, 200_000])
def test_one_of_many_conditional_writers_wins(bucket, size):
    def race(mark, **condition):
        def write(number):
            try:
                bucket.put("f", data := bytes([mark, number]) * size, **condition)
            except ClientError as error:
                assert error.response["Error"]["Code"] == "PreconditionFailed"
                return None
            return data

        with ThreadPoolExecutor(8) as pool:
            return list(filter(None, pool.map(write, range(8))))

    with refused("NoSuchKey"):
        bucket.put("f", IfMatch="*")
    [first] = race(1, IfNoneMatch="*")
    assert race(2, IfMatch=md5(first)) == [bucket.get("f")]


def test_a_copy_shares_blocks_and_outlives_its_original(bucket, client, home):
    etag = bucket.put("f", b"data", Metadata={"a": "1"})
    source = {"CopySource": f"{bucket.name}/f"}
    bucket.copy_object(Key="same", **source)
    bucket.copy_object(Key="new", MetadataDirective="REPLACE", Metadata={"b": "2"}, **source)
    hashed = bucket.copy_object(Key="hashed", ChecksumAlgorithm="SHA256", **source)
    with refused("PreconditionFailed"):
        bucket.copy_object(Key="no", CopySourceIfNoneMatch=etag, **source)
    with refused("InvalidRequest"):
        bucket.copy_object(Key="f", **source)

    assert client.stat(f"{home}/f").blocks[0].id == client.stat(f"{home}/same").blocks[0].id
    client.delete(f"{home}/f", skip_trash=True)
    assert [bucket.get(key) for key in bucket.list_keys()] == [b"data"] * 3
    assert bucket.head_object(Key="same")["Metadata"] == {"a": "1"}
    assert bucket.head_object(Key="new")["Metadata"] == {"b": "2"}
    digest = base64.b64decode(hashed["CopyObjectResult"]["ChecksumSHA256"])
    assert digest == hashlib.sha256(b"data").digest()


def test_a_source_that_is_being_replaced_can_be_copied(bucket):
    source = {"Key": "g", "CopySource": f"{bucket.name}/f"}
    upload = bucket.create_multipart_upload(Key="g")["UploadId"]
    bucket.put("f", b"x")

    with ThreadPoolExecutor(1) as pool:
        puts = [pool.submit(bucket.put, "f", bytes([number])) for number in range(18)]
        while not puts[-1].done():
            copied = bucket.copy_object(**source)["CopyObjectResult"]
            assert copied["ETag"] == md5(bucket.get("g"))
            bucket.upload_part_copy(UploadId=upload, PartNumber=1, **source)


def test_a_shared_block_keeps_the_copies_of_its_most_demanding_file(bucket, cluster, home):
    cluster.client.write(f"{home}/f", b"data", replication=2)
    bucket.copy_object(Key="g", CopySource=f"{bucket.name}/f")
    cluster.client.set_replication(f"{home}/f", 3)
    cluster.client.set_replication(f"{home}/g", 1)

    until(lambda: len(cluster.holders(f"{home}/f")[0]) == 3)


def test_a_bulk_delete_reports_each_key(bucket):
    for key in "a", "d/b", "kept":
        bucket.put(key)
    named = [{"Key": "a"}, {"Key": "d/b"}, {"Key": "absent"}, {"Key": "kept", "ETag": "other"}]
    answer = bucket.delete_objects(Delete={"Objects": named})

    assert [each["Key"] for each in answer["Deleted"]] == ["a", "d/b", "absent"]
    assert [(e["Key"], e["Code"]) for e in answer["Errors"]] == [("kept", "PreconditionFailed")]
    assert bucket.list_keys() == ["kept"]


def test_a_directory_that_was_put_stays_when_it_is_emptied(bucket):
    for key in "put/", "put/f", "implied/f":
        bucket.put(key)
    for key in "put/f", "implied/f":
        bucket.delete_object(Key=key)

    assert bucket.list_keys() == ["put/"]


@pytest.mark.parametrize(
    "key", ["a//b", "/a", "a/../b", "./a", "a\n", "file/x", "dir", "new/", "d/" * 127 + "f"]
)
def test_a_key_that_a_tree_cannot_hold_is_refused(bucket, key):
    bucket.put("file", b"1")
    bucket.put("dir/x", b"1")

    with refused("InvalidArgument"):
        bucket.put(key, b"2")
    assert bucket.list_keys() == ["dir/x", "file"]


@pytest.mark.parametrize("size", [5, 300_000])
def test_a_body_with_a_wrong_checksum_is_not_stored(bucket, size):
    data = b"x" * size
    right = base64.b64encode(zlib.crc32(data).to_bytes(4)).decode()
    bucket.put("f", data, ChecksumCRC32=right)

    for wrong in {"ChecksumCRC32": "AAAAAA=="}, {"ContentMD5": "A" * 22 + "=="}:
        with refused("BadDigest"):
            bucket.put("f", b"y" * size, **wrong)
    assert bucket.head_object(Key="f", ChecksumMode="ENABLED")["ChecksumCRC32"] == right


@pytest.mark.parametrize("algorithm", ["CRC32C", "CRC64NVME", "SHA1", "SHA256"])
def test_a_checksum_is_kept(bucket, algorithm):
    name = f"Checksum{algorithm}"
    sent = bucket.put_object(Key="f", Body=b"data", ChecksumAlgorithm=algorithm)
    got = bucket.get_object(Key="f", ChecksumMode="ENABLED")

    assert (got[name], got["Body"].read()) == (sent[name], b"data")  # boto3 checks it too.


@pytest.mark.parametrize(
    ("operation", "arguments"),
    [
        ("put_object", {"Key": "f", "ACL": "public-read"}),
        ("put_object", {"Key": "f", "ServerSideEncryption": "AES256"}),
        ("put_object", {"Key": "f", "Tagging": "a=b"}),
        ("put_object", {"Key": "f", "StorageClass": "GLACIER"}),
        ("put_object_acl", {"Key": "f", "ACL": "private"}),
        ("put_bucket_policy", {"Policy": "{}"}),
        ("put_bucket_versioning", {"VersioningConfiguration": {"Status": "Enabled"}}),
        ("get_bucket_encryption", {}),
        ("delete_bucket_cors", {}),
    ],
)
def test_what_is_lacking_is_not_implemented(bucket, operation, arguments):
    with refused("NotImplemented"):
        getattr(bucket, operation)(**arguments)
    assert bucket.list_keys() == []


@pytest.mark.parametrize(
    "header",
    [{"Content-Range": "bytes 0-0/3"}, {"If-Unmodified-Since": formatdate(1, usegmt=True)}],
)
def test_a_header_that_would_limit_a_write_is_not_ignored(bucket, endpoint, header):
    bucket.put("f", b"old")
    s3 = connect(endpoint)
    s3.meta.events.register("before-call.s3", lambda params, **_: params["headers"].update(header))

    with refused("NotImplemented"):
        Bucket(s3, bucket.name).put("f", b"x")
    assert bucket.get("f") == b"old"
