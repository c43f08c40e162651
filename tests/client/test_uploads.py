"""An upload is acknowledged only if it is what the client sent, where the client wanted it."""

import base64
import hashlib
import io

import pytest

import asyncmr
from asyncmr.storage.blocks import checksums
from asyncmr.wire.protocol import Checksum
from support.uploads import SlowUpload
from support.waiting import until

LONG_AGO = "Mon, 01 Jan 2001 00:00:00 GMT"


@pytest.fixture
def target(client, home):
    client.write(f"{home}/f", "hello world")
    return f"/v1/files{home}/f"


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Content-Range": "bytes 6-6/11"}, 400),
        ({"range": "bytes=6-6"}, 400),
        ({"If-Match": '"other"'}, 412),
        ({"If-None-Match": "*"}, 412),
        ({"If-Unmodified-Since": LONG_AGO}, 412),
        ({"Content-MD5": "AAAA"}, 400),
        ({"Content-Digest": "sha-256=:AAAA:"}, 400),
        ({"Content-Digest": "crc32c=:AAAA:"}, 400),
    ],
)
def test_a_put_whose_headers_cannot_be_honoured_changes_nothing(cluster, target, headers, status):
    assert cluster.http("PUT", f"{target}?overwrite=true", "W", headers).status == status
    assert cluster.http("GET", target).body == b"hello world"


def test_conditions_that_hold_let_a_request_through(cluster, target):
    etag = cluster.http("HEAD", target).headers["ETag"]
    digest = base64.b64encode(hashlib.sha256(b"W").digest()).decode()
    holding = {"If-Match": f'"other", {etag}', "Content-Digest": f"sha-256=:{digest}:"}

    assert cluster.http("GET", target, headers={"If-None-Match": etag}).status == 304
    assert cluster.http("PUT", f"{target}?overwrite=true", "W", holding).status == 201
    assert cluster.http("DELETE", target, headers=holding).status == 412
    assert cluster.http("PUT", f"{target}2", "W", {"If-Match": "*"}).status == 412
    assert cluster.http("PUT", f"{target}2", "W", {"If-None-Match": "*"}).status == 201
    assert cluster.http("GET", target).body == b"W"


@pytest.mark.slow
def test_a_condition_is_judged_again_at_the_commit(own):
    own.start(workers=1).client.write("/f", "first")
    etag = own.http("HEAD", "/v1/files/f").headers["ETag"]
    upload = SlowUpload(own, "/f?overwrite=true&block_size=1024", {"If-Match": etag})
    upload.send(bytes(1024))
    until(lambda: len(own.replicas()) == 2)
    own.client.write("/f", "second", overwrite=True)

    assert upload.finish()[0] == 412
    assert own.client.read("/f") == b"second"


@pytest.mark.parametrize(
    "ending", [b"", checksums.last_frame(Checksum(3, 0)), checksums.last_frame(Checksum(9, 0))]
)
def test_a_framed_body_without_its_own_checksum_is_not_stored(cluster, target, ending):
    body = checksums.frame(b"abc") + ending

    assert cluster.http("PUT", f"{target}?overwrite=true&framed=true", body).status in (400, 409)
    assert cluster.http("GET", target).body == b"hello world"


def test_bytes_that_are_lost_between_the_source_and_the_blocks_are_noticed(
    client, home, monkeypatch
):
    monkeypatch.setattr(checksums, "frame", lambda data, frame=checksums.frame: frame(data[1:]))

    with pytest.raises(asyncmr.Conflict, match="the 2 bytes that arrived are not the 3"):
        client.upload(io.BytesIO(b"abc"), f"{home}/f")
    assert client.ls(home) == []


@pytest.mark.slow
def test_an_append_takes_the_replication_that_was_set_meanwhile(own):
    own.start(workers=2).client.write("/f", "a", replication=1, block_size=1024)
    upload = SlowUpload(own, "/f?op=APPEND&data=true", method="POST", route="/webhdfs/v1")
    upload.send(bytes(1024))
    until(lambda: len(own.replicas()) == 2)
    own.client.set_replication("/f", 2)

    assert upload.finish()[0] == 200
    until(lambda: own.holders("/f") == [{"w1", "w2"}] * 2)
