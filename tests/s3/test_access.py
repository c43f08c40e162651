"""Signatures, and what a token may do."""

import hashlib
import hmac
from datetime import UTC, datetime, timedelta

import pytest
import trustme
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from support.cluster import TOKEN, request
from support.s3 import Bucket, connect, refused, start_gateway


def code_of(endpoint, method, path, body=None, headers=None):
    """S3's error code, or the body of a success."""
    response = request(endpoint, method, path, body, headers, token=None)
    text = response.body.decode()
    return text if response.status == 200 else text.partition("<Code>")[2].partition("<")[0]


class Signer(S3SigV4Auth):
    """Signs a PUT that claims the given payload."""

    def __init__(self, url, claim, headers=None):
        super().__init__(Credentials("admin", TOKEN), "s3", "us-east-1")
        self.payload = lambda _: claim
        self.request = AWSRequest("PUT", url, headers)
        self.add_auth(self.request)
        self.headers = dict(self.request.headers)

    def chunks(self, *pieces):
        time, scope = self.request.context["timestamp"], self.credential_scope(self.request)
        key, signature = f"AWS4{TOKEN}".encode(), self.headers["Authorization"][-64:]
        for part in scope.split("/"):
            key = hmac.digest(key, part.encode(), "sha256")
        for piece in *pieces, b"":
            digests = (hashlib.sha256(data).hexdigest() for data in (b"", piece))
            text = "\n".join(["AWS4-HMAC-SHA256-PAYLOAD", time, scope, signature, *digests])
            signature = hmac.digest(key, text.encode(), "sha256").hex()
            yield b"%x;chunk-signature=%s\r\n%s\r\n" % (len(piece), signature.encode(), piece)


@pytest.mark.parametrize("version", ["s3v4", "s3"])
def test_only_the_right_secret_signs(endpoint, home, version):
    def bucket(*keys):
        return Bucket(connect(endpoint, *keys, signature_version=version), home[1:])

    with refused("SignatureDoesNotMatch"):
        bucket("admin", "wrong").put("f")
    with refused("InvalidAccessKeyId"):
        bucket("nobody").put("f")
    assert code_of(endpoint, "PUT", f"{home}/f") == "AccessDenied"
    bucket().put("a b+é")
    assert bucket().list_keys() == ["a b+é"]


@pytest.mark.parametrize("version", ["s3v4", "s3"])
def test_a_presigned_url_allows_one_thing(endpoint, home, version):
    bucket = Bucket(connect(endpoint, signature_version=version), home[1:])
    put, get = bucket.link("put_object", "a b"), bucket.link("get_object", "a b")

    assert code_of(endpoint, "PUT", put, b"data") == ""
    assert code_of(endpoint, "GET", get) == "data"
    assert code_of(endpoint, "DELETE", get) == "SignatureDoesNotMatch"
    assert code_of(endpoint, "GET", get.replace("a%20b", "other")) == "SignatureDoesNotMatch"
    copying = {"x-amz-copy-source": f"{home}/other"}
    assert code_of(endpoint, "PUT", put, b"", copying) in ("AccessDenied", "SignatureDoesNotMatch")


def test_an_old_signature_is_refused(endpoint, bucket, monkeypatch):
    earlier = datetime.now(UTC) - timedelta(minutes=16)
    monkeypatch.setattr("botocore.crt.auth.get_current_datetime", lambda **_: earlier)
    newer = Bucket(connect(endpoint, signature_version="s3v4"), bucket.name)

    assert code_of(endpoint, "GET", newer.link("get_object", "f", 17 * 60)) == "NoSuchKey"
    assert code_of(endpoint, "GET", newer.link("get_object", "f", 15 * 60)) == "AccessDenied"
    assert code_of(endpoint, "GET", bucket.link("get_object", "f", -5)) == "AccessDenied"
    with refused("RequestTimeTooSkewed"):
        bucket.list_keys()


def test_the_body_must_be_the_one_that_was_signed(endpoint, bucket, home):
    headers = Signer(f"{endpoint}{home}/f", hashlib.sha256(b"signed").hexdigest()).headers

    assert code_of(endpoint, "PUT", f"{home}/f", b"other", headers) == "XAmzContentSHA256Mismatch"
    assert bucket.list_keys() == []


def test_each_signed_chunk_is_checked(endpoint, bucket, home):
    pieces, path = (b"a" * 70_000, b"b" * 10), f"{home}/f"
    headers = {"Content-Encoding": "aws-chunked", "x-amz-decoded-content-length": "70010"}
    signer = Signer(endpoint + path, "STREAMING-AWS4-HMAC-SHA256-PAYLOAD", headers)
    body = b"".join(signer.chunks(*pieces))

    changed = body.replace(pieces[1], b"c" * 10)
    assert code_of(endpoint, "PUT", path, changed, signer.headers) == "SignatureDoesNotMatch"
    assert code_of(endpoint, "PUT", path, body[:70_050], signer.headers) == "IncompleteBody"
    assert bucket.list_keys() == []
    assert code_of(endpoint, "PUT", path, body, signer.headers) == ""
    assert bucket.get("f") == b"".join(pieces)


def test_over_tls_boto3_sends_its_checksum_in_a_trailer(own, cluster, home, tmp_path):
    authority, pem = trustme.CA(), tmp_path / "server.pem"
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    url = start_gateway(own, cluster, "--tls-cert", pem, "--tls-key", pem)
    bucket = Bucket(connect(url, verify=str(tmp_path / "ca.pem")), home[1:])

    for data in b"", b"small", b"large" * 500_000:
        bucket.put("f", data)
        got = bucket.get_object(Key="f", ChecksumMode="ENABLED")
        assert (got["Body"].read(), "ChecksumCRC32" in got) == (data, True)
        assert "ContentEncoding" not in got


def test_a_tokens_role_and_paths_apply(endpoint, bucket, client, home, new_user):
    def as_user(role):
        user = new_user(role, f"{home}/own")
        return user.name, Bucket(connect(endpoint, user.name, user.token), bucket.name)

    (_, reader), (name, writer) = as_user("read"), as_user("write")
    bucket.put("secret", b"s")
    writer.put("own/f", b"x")

    assert (reader.list_keys(), reader.get("own/f")) == (["own/f"], b"x")
    assert [found["Name"] for found in reader.s3.list_buckets()["Buckets"]] == [bucket.name]
    for action in (
        lambda: reader.put("own/g"),
        lambda: reader.delete_object(Key="own/f"),
        lambda: reader.create_multipart_upload(Key="own/g"),
        lambda: writer.get("secret"),
        lambda: writer.put("other", b"x" * 100_000),
        lambda: writer.delete_object(Key="secret"),
        lambda: writer.copy_object(Key="own/g", CopySource=f"{bucket.name}/secret"),
        writer.delete_bucket,
    ):
        with refused("AccessDenied"):
            action()
    assert bucket.list_keys() == ["own/f", "secret"]
    assert "s3_put_object" in [entry.action for entry in client.audit(user=name)]
    client.revoke_token(name)
    with refused("InvalidAccessKeyId"):
        writer.get("own/f")


def test_a_stored_page_cannot_run_scripts(bucket):
    bucket.put("f.html", b"<script></script>", ContentType="text/html")
    headers = bucket.head_object(Key="f.html")["ResponseMetadata"]["HTTPHeaders"]

    assert headers["content-security-policy"] == "sandbox"
