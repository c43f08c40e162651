"""Reads a request's signature, of version 4 or 2, from its headers or from its presigned URL."""

import base64
import hashlib
import hmac
import re
import time
from contextlib import suppress
from datetime import datetime
from email.utils import parsedate_to_datetime
from urllib.parse import quote, unquote

from asyncmr.gateways.s3.request import STORED_HEADERS, Request
from asyncmr.wire import tokens
from asyncmr.wire.objects import S3Error

_ALGORITHM = "AWS4-HMAC-SHA256"
_SKEW_S = 15 * 60
_LONGEST_VALIDITY_S = 7 * 24 * 3600
# Version 2 signs only these parameters of a query.
_SUBRESOURCES = {
    *("accelerate", "acl", "analytics", "cors", "delete", "inventory", "lifecycle", "location"),
    *("logging", "metrics", "notification", "object-lock", "partNumber", "policy", "replication"),
    *("requestPayment", "restore", "select", "select-type", "tagging", "torrent", "uploadId"),
    *("uploads", "versionId", "versioning", "versions", "website"),
    *(f"response-{name}" for name in STORED_HEADERS),
}


def signature_of(request: Request) -> "Version4 | Version2":
    """Raises if the signature is missing, malformed, or not valid at this time."""
    header = request.headers.get("authorization", "")
    if header and not request.query.keys().isdisjoint({"X-Amz-Signature", "Signature"}):
        raise S3Error("InvalidArgument", "sign either the headers or the URL, not both")
    if header.startswith(_ALGORITHM) or "X-Amz-Algorithm" in request.query:
        return Version4(request)
    if header.startswith("AWS ") or "AWSAccessKeyId" in request.query:
        return Version2(request)
    if header:
        raise S3Error("InvalidArgument", f"the Authorization header must start with {_ALGORITHM}")
    raise S3Error(
        "AccessDenied",
        "the request is not signed. The access key is a token's name (admin for the cluster's "
        "own), and the secret key is the token",
    )


def _signed_at(request: Request) -> datetime:
    text = request.headers.get("x-amz-date", request.headers.get("date", ""))
    with suppress(ValueError, OverflowError):
        is_compact = re.fullmatch(r"\d{8}T\d{6}Z", text)
        moment = datetime.fromisoformat(text) if is_compact else parsedate_to_datetime(text)
        if moment.timestamp() > 0:
            return moment
    raise S3Error("AccessDenied", "a signed request needs a valid Date or x-amz-date header")


def _check_clock(signed_at: datetime) -> None:
    if abs(signed_at.timestamp() - time.time()) > _SKEW_S:
        raise S3Error("RequestTimeTooSkewed", "the request's time is over 15 minutes from ours")


def _check_unexpired(expires: float) -> None:
    if time.time() > expires:
        raise S3Error("AccessDenied", "Request has expired")  # Clients look for these words.


def _as_sent(*lines: str) -> bytes:
    return "\n".join(lines).encode(errors="surrogateescape")


class Version4:
    def __init__(self, request: Request) -> None:
        self._request = request
        self._is_presigned = "authorization" not in request.headers
        if self._is_presigned:
            fields = {name.removeprefix("X-Amz-"): value for name, value in request.query.items()}
            malformed = "AuthorizationQueryParametersError"
        else:
            fields = dict(re.findall(r"(\w+)=([^,\s]+)", request.headers["authorization"]))
            malformed = "AuthorizationHeaderMalformed"
        self.access_key, _, self._scope = fields.get("Credential", "").partition("/")
        self._signed_headers = fields.get("SignedHeaders", "").split(";")
        self._offered = fields.get("Signature", "")
        self._key = b""
        signed_at = _signed_at(request)
        self._time = time.strftime("%Y%m%dT%H%M%SZ", signed_at.utctimetuple())
        if not (
            re.fullmatch(f"{self._time[:8]}/[^/]*/s3/aws4_request", self._scope)
            and fields.get("Algorithm", _ALGORITHM) == _ALGORITHM
            and "host" in self._signed_headers
            and self._offered
        ):
            raise S3Error(
                malformed,
                "a signature needs a Credential such as KEY/DATE/REGION/s3/aws4_request, "
                "SignedHeaders with host among them, and a Signature",
            )
        if self._is_presigned:
            validity = fields.get("Expires", "")
            if not re.fullmatch("-?[0-9]{1,9}", validity) or int(validity) > _LONGEST_VALIDITY_S:
                raise S3Error(malformed, f"X-Amz-Expires must be at most {_LONGEST_VALIDITY_S}")
            _check_unexpired(signed_at.timestamp() + int(validity))
            if signed_at.timestamp() > time.time() + _SKEW_S:
                raise S3Error("AccessDenied", "the request is not valid yet")
        else:
            _check_clock(signed_at)
            if "x-amz-content-sha256" not in request.headers:
                raise S3Error("InvalidRequest", "the header x-amz-content-sha256 is missing")
        # Otherwise whoever has a URL for one upload could add a header that copies any object.
        unsigned = request.sent_headers.keys() - {"x-amz-content-sha256", *self._signed_headers}
        if names := sorted(name for name in unsigned if name.startswith("x-amz-")):
            raise S3Error("AccessDenied", f"these headers are not signed: {', '.join(names)}")

    def is_made_with(self, secret: str) -> bool:
        self._key = f"AWS4{secret}".encode()
        for part in self._scope.split("/"):
            self._key = hmac.digest(self._key, _as_sent(part), "sha256")
        digest = hashlib.sha256(self._canonical_request()).hexdigest()
        return tokens.matches(self._offered, self._sign(_ALGORITHM, digest))

    def _canonical_request(self) -> bytes:
        request = self._request
        pairs = (pair for pair in request.query_pairs if pair[0] != "X-Amz-Signature")
        query = sorted((quote(name, safe=""), quote(value, safe="")) for name, value in pairs)
        headers = (
            name + ":" + re.sub(r"[ \t]+", " ", request.sent_headers.get(name, ""))
            for name in self._signed_headers
        )
        is_payload_signed = not self._is_presigned or "x-amz-content-sha256" in self._signed_headers
        return _as_sent(
            request.method,
            quote(unquote(request.raw_path)),
            "&".join(map("=".join, query)),
            *headers,
            "",
            ";".join(self._signed_headers),
            request.headers.get("x-amz-content-sha256", "")
            if is_payload_signed
            else "UNSIGNED-PAYLOAD",
        )

    def _sign(self, algorithm: str, *lines: str) -> str:
        text = _as_sent(algorithm, self._time, self._scope, *lines)
        return hmac.digest(self._key, text, "sha256").hex()

    def check_chunk(self, offered: str, digest: str, is_trailer: bool = False) -> None:
        """Check the signature of the body's next piece. Each one signs the one before it."""
        if is_trailer:
            expected = self._sign(f"{_ALGORITHM}-TRAILER", self._offered, digest)
        else:
            no_headers = hashlib.sha256().hexdigest()
            expected = self._sign(f"{_ALGORITHM}-PAYLOAD", self._offered, no_headers, digest)
        if not tokens.matches(offered, expected):
            raise S3Error("SignatureDoesNotMatch", "a chunk of the body has a wrong signature")
        self._offered = offered


class Version2:
    """The older kind, which boto3 still uses for presigned URLs."""

    def __init__(self, request: Request) -> None:
        self._request = request
        if header := request.headers.get("authorization"):
            self.access_key, _, self._offered = header.removeprefix("AWS ").partition(":")
            if not self._offered:
                raise S3Error("InvalidArgument", "write Authorization as AWS KEY:SIGNATURE")
            _check_clock(_signed_at(request))
            self._time = "" if "x-amz-date" in request.headers else request.headers["date"]
        else:
            self.access_key = request.query["AWSAccessKeyId"]
            self._offered = request.query.get("Signature", "")
            self._time = request.query.get("Expires", "")
            _check_unexpired(request.number("Expires", 0, most=1 << 62))

    def is_made_with(self, secret: str) -> bool:
        request, headers = self._request, self._request.headers
        pairs = sorted(pair for pair in request.query_pairs if pair[0] in _SUBRESOURCES)
        query = "&".join(f"{name}={value}" if value else name for name, value in pairs)
        path = (
            f"/{quote(request.bucket)}/" if request.bucket and not request.key else request.raw_path
        )
        text = _as_sent(
            request.method,
            headers.get("content-md5", ""),
            headers.get("content-type", ""),
            self._time,
            *(f"{name}:{headers[name]}" for name in sorted(headers) if name.startswith("x-amz-")),
            f"{path}?{query}" if query else path,
        )
        expected = base64.b64encode(hmac.digest(secret.encode(), text, "sha1"))
        return tokens.matches(self._offered, expected.decode())

    def check_chunk(self, offered: str, digest: str, is_trailer: bool = False) -> None:
        raise S3Error("InvalidRequest", "signed chunks need a signature of version 4")
