"""The operations that read an object."""

import re
from contextlib import aclosing, suppress
from email.utils import formatdate, parsedate_to_datetime

from aiohttp import web as http
from msgspec.structs import replace

from asyncmr.base import errors, limits
from asyncmr.gateways.s3 import documents
from asyncmr.gateways.s3.call import Call, Function
from asyncmr.gateways.s3.request import STORED_HEADERS, Request, etags, header_text
from asyncmr.wire import web
from asyncmr.wire.objects import Checksum, Content, Object, S3Error

# The status page's cookie also goes to this port, so a stored page must not run scripts here.
_SANDBOX = {"Content-Security-Policy": "sandbox", "X-Content-Type-Options": "nosniff"}
_RANGE = re.compile("bytes=([0-9]{0,19})-([0-9]{0,19})")
_TRIES = 20


def is_modified(request: Request, found: Object, prefix: str = "") -> bool:
    """Evaluate `If-None-Match` and `If-Modified-Since`. Raises if another condition fails."""

    def is_named(name: str) -> bool | None:
        tags = etags(request.headers.get(prefix + name, ""))
        return not {"*", found.attributes.content.etag}.isdisjoint(tags) if tags else None

    def is_newer_than(name: str) -> bool | None:
        with suppress(ValueError, OverflowError):  # HTTP says to ignore what is not a date.
            since = parsedate_to_datetime(request.headers.get(prefix + name, ""))
            return int(found.modified) > since.timestamp()
        return None

    match, none_match = is_named("if-match"), is_named("if-none-match")
    if match is False or (match is None and is_newer_than("if-unmodified-since")):
        raise errors.PreconditionFailed(f"{found.key} is not the version that the request names")
    return is_newer_than("if-modified-since") is not False if none_match is None else not none_match


def restarted_if_replaced(function: Function) -> Function:
    """Start an operation again if its object goes between being found and being read."""

    async def restarting(call: Call) -> http.StreamResponse:
        for _ in range(_TRIES):
            try:
                return await function(call)
            except errors.PreconditionFailed:
                raise
            except (errors.Conflict, errors.NotFound):
                if web.is_streaming(call.request.incoming):
                    raise
        raise errors.Unavailable("the object is replaced faster than it can be opened")

    return restarting


@restarted_if_replaced
async def get_object(call: Call) -> http.StreamResponse:
    found, response = await call.find(call.request.key), http.StreamResponse()
    request, content, stored = call.request, found.attributes.content, found.attributes.headers
    response.headers["ETag"] = documents.quoted(content.etag)
    response.headers["Last-Modified"] = formatdate(found.modified, usegmt=True)
    if not is_modified(request, found):
        response.set_status(304)
        response.headers.update(
            {n: v for n, v in stored.items() if n in ("cache-control", "expires")}
        )
        return response
    wanted, checksum = _wanted_bytes(request, content, response)
    start, end = wanted or (0, content.size)
    if wanted:
        response.set_status(206)
        response.headers["Content-Range"] = f"bytes {start}-{end - 1}/{content.size}"
    if request.headers.get("x-amz-checksum-mode", "").upper() == "ENABLED":
        response.headers.update(documents.checksum_headers(checksum))
    replaced = {
        name: header_text(name, request.query[f"response-{name}"])
        for name in STORED_HEADERS
        if f"response-{name}" in request.query
    }
    response.headers.update({"content-type": "binary/octet-stream"} | stored | replaced)
    response.headers.update(_SANDBOX | {"Accept-Ranges": "bytes"})
    response.content_length = end - start
    if request.method == "GET":
        async with aclosing(call.read(request.bucket, found, start, end)) as pieces:
            async for data in pieces:  # Started late, so that a bad first piece gets a status.
                await web.start_stream(request.incoming, response)
                await response.write(data)
    return response


def _wanted_bytes(
    request: Request, content: Content, response: http.StreamResponse
) -> tuple[tuple[int, int] | None, Checksum | None]:
    """Return the range or the part that is asked for, if any, and the checksum of those bytes."""
    if "partNumber" not in request.query:
        versions = response.headers["ETag"], response.headers["Last-Modified"]
        is_same = request.headers.get("if-range", versions[0]) in versions
        wanted = _range(request.headers.get("range", ""), content.size) if is_same else None
        return wanted, None if wanted else content.checksum
    if "range" in request.headers:
        raise S3Error("InvalidRequest", "give either Range or partNumber")
    number, parts = request.number("partNumber", 1, 1, limits.S3_PARTS), content.parts or [content]
    if number > len(parts):
        raise S3Error("InvalidPart", f"the object's last part is number {len(parts)}")
    if content.parts:
        response.headers["x-amz-mp-parts-count"] = str(len(parts))
    start, part = sum(part.size for part in parts[: number - 1]), parts[number - 1]
    checksum = (
        part.checksum and content.checksum and replace(part.checksum, type=content.checksum.type)
    )
    return (start, start + part.size) if part.size else None, checksum


def _range(header: str, size: int) -> tuple[int, int] | None:
    """S3 ignores a malformed range, and several ranges."""
    first, last = found.groups() if (found := _RANGE.fullmatch(header)) else ("", "")
    if not (first or last) or (first and last and int(last) < int(first)):
        return None
    start = int(first) if first else max(0, size - int(last))
    if start >= size:
        raise S3Error("InvalidRange", f"the object has only {size} bytes")
    return start, min(size, int(last) + 1) if first and last else size


async def get_attributes(call: Call) -> http.Response:
    request, found = call.request, await call.find(call.request.key)
    content, after = found.attributes.content, request.number("x-amz-part-number-marker", 0)
    limit = request.page_size("x-amz-max-parts")
    shown = [
        {"PartNumber": number, "Size": part.size} | documents.checksum_fields(part.checksum, False)
        for number, part in enumerate(content.parts[after : after + limit], after + 1)
    ]
    parts = {
        "PartsCount": len(content.parts),
        "PartNumberMarker": after,
        "NextPartNumberMarker": after + len(shown),
        "MaxParts": limit,
        "IsTruncated": after + limit < len(content.parts),
        "Part": shown,
    }
    known = {
        "ETag": content.etag,
        "Checksum": documents.checksum_fields(content.checksum) or None,
        "ObjectParts": parts if content.parts else None,
        "StorageClass": "STANDARD",
        "ObjectSize": content.size,
    }
    names = [name.strip() for name in request.headers.get("x-amz-object-attributes", "").split(",")]
    if not known.keys() >= set(names):
        raise S3Error("InvalidArgument", f"the attributes are {', '.join(known)}")
    response = documents.reply("GetObjectAttributesResponse", {n: known[n] for n in names})
    response.headers["Last-Modified"] = formatdate(found.modified, usegmt=True)
    return response


async def get_tagging(call: Call) -> http.Response:
    """No object has tags, but the AWS CLI asks for them before it copies a large one."""
    await call.find(call.request.key)
    return documents.reply("Tagging", {"TagSet": {}})
