"""Objects from an earlier version keep their metadata, and an open upload can be completed."""

import hashlib

import pytest
from stored.make_fixture import start_from

from support.s3 import Bucket, connect, start_gateway


@pytest.mark.parametrize("version", [1])
def test_stored_objects_open(own, version):
    start_from(own, f"objects-{version}.tar.gz")
    bucket = Bucket(connect(start_gateway(own, own)), "bucket")
    [upload] = bucket.list_multipart_uploads()["Uploads"]
    parts = {"Parts": [{"PartNumber": 3, "ETag": hashlib.md5(b"part").hexdigest()}]}
    bucket.complete_multipart_upload(Key="open", UploadId=upload["UploadId"], MultipartUpload=parts)

    assert {
        key: (bucket.get(key), bucket.head_object(Key=key)["Metadata"])
        for key in bucket.list_keys()
    } == {
        "marker/": (b"", {}),
        "marker/copy": (b"data", {"by": "ann"}),
        "object": (b"data", {"by": "ann"}),
        "open": (b"part", {"by": "bo"}),
    }
