"""An S3 request as it arrived: its bucket, key, query and headers."""

import re
from collections.abc import Iterator
from urllib.parse import parse_qsl, unquote

from aiohttp import web as http

from asyncmr.base import limits
from asyncmr.wire.objects import Condition, S3Error

USER_METADATA = "x-amz-meta-"
STORED_HEADERS = (
    "cache-control",
    "content-disposition",
    "content-encoding",
    "content-language",
    "content-type",
    "expires",
)
_NOT_TEXT = re.compile("[\x00-\x08\x0a-\x1f\x7f\ud800-\udfff]")


def bucket_and_key(path: str) -> tuple[str, str]:
    """Takes a percent-encoded path."""
    try:
        bucket, _, key = unquote(path, errors="strict").removeprefix("/").partition("/")
        (bucket + key).encode()
    except UnicodeError:
        raise S3Error("InvalidURI", "the bucket and the key must be UTF-8") from None
    if bucket in (".", "..") or (key and not bucket) or not bucket.isprintable():
        raise S3Error("InvalidBucketName", f"{bucket!r:.80} cannot name a bucket")
    return bucket, key


def etags(header: str) -> list[str]:
    return [tag.strip().removeprefix("W/").strip('"') for tag in header.split(",") if tag]


def header_text(name: str, value: str) -> str:
    """Returns a value that will be sent back as a header, or refuses it."""
    if _NOT_TEXT.search(value) or not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
        raise S3Error("InvalidArgument", f"the header {name!r:.80} must be one line of UTF-8")
    return value


class Request:
    def __init__(self, incoming: http.Request) -> None:
        self.incoming = incoming
        self.method = incoming.method
        self.raw_path = incoming.rel_url.raw_path
        self.bucket, self.key = bucket_and_key(self.raw_path)
        try:
            raw_query = incoming.rel_url.raw_query_string.encode().decode()
            self.query_pairs = parse_qsl(raw_query, keep_blank_values=True, errors="strict")
        except UnicodeError:
            raise S3Error("InvalidURI", "the query must be UTF-8") from None
        self.query = dict(self.query_pairs)
        self.sent_headers = {
            name.lower(): ",".join(value.strip() for value in incoming.headers.getall(name))
            for name in incoming.headers
        }
        # A presigned URL may carry Amazon's headers in its query.
        moved = {n.lower(): v for n, v in self.query_pairs if n.lower().startswith("x-amz-")}
        self.headers = self.sent_headers | moved

    def number(self, name: str, default: int, least: int = 0, most: int = (1 << 31) - 1) -> int:
        """Return a whole number from the query, or from an Amazon header."""
        if not (text := self.query.get(name) or self.headers.get(name)):
            return default
        if not (re.fullmatch("[0-9]{1,19}", text) and least <= int(text) <= most):
            raise S3Error("InvalidArgument", f"{name} must be a number from {least} to {most}")
        return int(text)

    def page_size(self, name: str) -> int:
        return min(self.number(name, limits.S3_PAGE), limits.S3_PAGE)

    def condition(self) -> Condition:
        return Condition(*(etags(self.headers.get(n, "")) for n in ("if-match", "if-none-match")))

    def stored_headers(self) -> dict[str, str]:
        """Return the headers that are kept with an object."""
        kept = {name: header_text(name, value) for name, value in self._to_store()}
        sizes = {
            name: len(f"{name.removeprefix(USER_METADATA)}{kept[name]}".encode()) for name in kept
        }
        if sum(sizes[n] for n in kept if n.startswith(USER_METADATA)) > limits.S3_METADATA_BYTES:
            raise S3Error("MetadataTooLarge", f"metadata may have {limits.S3_METADATA_BYTES} bytes")
        if sum(sizes.values()) > limits.S3_HEADER_BYTES:
            raise S3Error("RequestHeaderSectionTooLarge", "the headers are too large to store")
        return kept

    def _to_store(self) -> Iterator[tuple[str, str]]:
        for name, value in self.headers.items():
            if name == "content-encoding":  # `aws-chunked` is only how the body travels.
                value = ",".join(e for e in value.split(",") if e.strip() != "aws-chunked").strip()
            if name.startswith(USER_METADATA) or (name in STORED_HEADERS and value):
                yield name, value
