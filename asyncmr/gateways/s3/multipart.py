"""The operations of a multipart upload."""

import hashlib
import re
import time
from contextlib import aclosing
from xml.etree.ElementTree import Element

from aiohttp import web as http

from asyncmr.base import errors, limits
from asyncmr.gateways.s3 import checksums, documents, reads, writes
from asyncmr.gateways.s3.bodies import Body, Stream
from asyncmr.gateways.s3.call import Call
from asyncmr.gateways.s3.request import Request
from asyncmr.wire import objects
from asyncmr.wire.objects import Checksum, Content, MultipartUpload, Part, PartList, S3Error


async def create_upload(call: Call) -> http.Response:
    request = call.request
    algorithm = checksums.algorithm_named(request.headers.get("x-amz-checksum-algorithm"))
    kind = checksums.type_for(algorithm, request.headers.get("x-amz-checksum-type"))
    upload = MultipartUpload(request.key, request.stored_headers(), algorithm, kind)
    upload_id = await call.ask(objects.CreateUpload(upload), str)
    fields = {"Bucket": request.bucket, "Key": request.key, "UploadId": upload_id}
    response = documents.reply("InitiateMultipartUploadResult", fields)
    if algorithm:
        response.headers.update(
            {"x-amz-checksum-algorithm": algorithm, "x-amz-checksum-type": kind}
        )
    return response


async def _parts(call: Call, after: int = 0, limit: int = 0) -> PartList:
    key, upload = call.request.key, call.request.query["uploadId"]
    wanted = objects.ListParts(key, upload, after, limit, call.request.method != "GET")
    found: PartList = await call.ask(wanted, PartList)
    return found


def _part_number(request: Request) -> int:
    if not (number := request.number("partNumber", 0, 1, limits.S3_PARTS)):
        raise S3Error("InvalidArgument", "give a partNumber")
    return number


async def _store(call: Call, number: int, data: Stream, algorithm: str | None) -> Content:
    key, upload = call.request.key, call.request.query["uploadId"]
    async with call.staged(data) as staged:
        await call.ask(objects.PutPart(key, upload, number, data.content(algorithm), staged))
    return data.content(algorithm)


async def upload_part(call: Call) -> http.Response:
    number, upload = _part_number(call.request), (await _parts(call)).upload
    body = call.body(upload.algorithm, must_have_length=True)
    content = await _store(call, number, body, body.algorithm)
    headers = documents.checksum_headers(content.checksum)
    return http.Response(headers={"ETag": documents.quoted(content.etag)} | headers)


@reads.restarted_if_replaced
async def copy_part(call: Call) -> http.Response:
    number, upload = _part_number(call.request), (await _parts(call)).upload
    bucket, found = await writes.copy_source(call)
    start, end = _copied_range(call.request, found.attributes.content.size)
    async with aclosing(call.read(bucket, found, start, end)) as pieces:
        data = Stream(pieces, end - start, [upload.algorithm])
        content = await _store(call, number, data, upload.algorithm)
    fields = {
        "ETag": documents.quoted(content.etag),
        "LastModified": documents.timestamp(time.time()),
    }
    checksum = documents.checksum_fields(content.checksum, with_type=False)
    return documents.reply("CopyPartResult", fields | checksum)


def _copied_range(request: Request, size: int) -> tuple[int, int]:
    if (header := request.headers.get("x-amz-copy-source-range")) is None:
        return 0, size
    found = re.fullmatch("bytes=([0-9]{1,19})-([0-9]{1,19})", header)
    if not found or int(found[1]) > int(found[2]):
        raise S3Error("InvalidArgument", "write x-amz-copy-source-range as bytes=FIRST-LAST")
    if int(found[2]) >= size:
        raise S3Error("InvalidRange", f"the source has only {size} bytes")
    return int(found[1]), int(found[2]) + 1


async def list_parts(call: Call) -> http.Response:
    request = call.request
    after, limit = request.number("part-number-marker", 0), request.page_size("max-parts")
    found = await _parts(call, min(after, limits.S3_PARTS), limit + 1)
    shown = found.parts[:limit]
    parts = [
        {
            "PartNumber": part.number,
            "LastModified": documents.timestamp(part.modified),
            "ETag": documents.quoted(part.content.etag),
            "Size": part.content.size,
        }
        | documents.checksum_fields(part.content.checksum, with_type=False)
        for part in shown
    ]
    fields = {
        "Bucket": request.bucket,
        "Key": request.key,
        "PartNumberMarker": after,
        "NextPartNumberMarker": shown[-1].number if shown else after,
        "MaxParts": limit,
        "IsTruncated": bool(shown) and len(found.parts) > limit,
        "Part": parts,
    }
    return documents.reply("ListPartsResult", documents.upload_fields(found.upload) | fields)


async def abort_upload(call: Call) -> http.Response:
    await call.ask(objects.AbortUpload(call.request.key, call.request.query["uploadId"]))
    return http.Response(status=204)


async def complete_upload(call: Call) -> http.Response:
    request = call.request
    # Here a checksum in the headers is the object's, and not the body's.
    body = await Body(request, call.signature, None).read_all(limits.JSON_BODY_BYTES)
    named = list(documents.parse(body, "CompleteMultipartUpload").iter("Part"))
    try:
        content = await _join(call, named)
    except errors.Error as error:
        if error.code != "NoSuchUpload" or not (earlier := await _completed_earlier(call, named)):
            raise
        content = earlier
    fields = {
        "Location": f"{request.incoming.scheme}://{request.incoming.host}{request.raw_path}",
        "Bucket": request.bucket,
        "Key": request.key,
        "ETag": documents.quoted(content.etag),
    }
    checksum = documents.checksum_fields(content.checksum)
    return documents.reply("CompleteMultipartUploadResult", fields | checksum)


async def _completed_earlier(call: Call, named: list[Element]) -> Content | None:
    """A client that has missed the answer asks again, and must not be told that it failed."""
    try:
        content = (await call.find(call.request.key)).attributes.content
    except errors.Error as error:
        if error.code != "NoSuchKey":
            raise
        return None
    stated = [each.findtext("ETag", "").strip('"') for each in named]
    is_same_upload = content.upload and content.upload == call.request.query["uploadId"]
    return content if is_same_upload and stated == [part.etag for part in content.parts] else None


async def _join(call: Call, named: list[Element]) -> Content:
    request, found = call.request, await _parts(call, limit=limits.S3_PARTS)
    chosen = _chosen(named, found.parts)
    parts = [part.content for part in chosen]
    digests = b"".join(bytes.fromhex(part.etag) for part in parts)
    etag = f"{hashlib.md5(digests, usedforsecurity=False).hexdigest()}-{len(parts)}"
    size, checksum = sum(part.size for part in parts), _checksum(request, found.upload, parts)
    if request.number("x-amz-mp-object-size", size, most=1 << 62) != size:
        raise S3Error("InvalidRequest", f"the parts have {size} bytes, not x-amz-mp-object-size")
    content = Content(size, etag, checksum, parts, found.upload.id)
    source = objects.Joined(found.upload.id, [part.inode for part in chosen])
    attributes = objects.Attributes(content, found.upload.headers)
    await call.ask(objects.PutObject(request.key, request.condition(), attributes, source))
    return content


def _chosen(named: list[Element], uploaded: list[Part]) -> list[Part]:
    """Return the uploaded parts that a request names, if they can form an object."""
    texts = [each.findtext("PartNumber", "").strip() for each in named]
    if not (texts and all(re.fullmatch("[0-9]{1,9}", text) for text in texts)):
        raise S3Error("MalformedXML", "name at least one Part, each with a PartNumber")
    numbers, by_number = list(map(int, texts)), {part.number: part for part in uploaded}
    if numbers != sorted(set(numbers)):
        raise S3Error("InvalidPartOrder", "the parts must be named in rising order")
    for number, each in zip(numbers, named, strict=True):
        if not (part := by_number.get(number)):
            raise S3Error("InvalidPart", f"part {number} has not been uploaded")
        known = documents.checksum_fields(part.content.checksum) | {"ETag": part.content.etag}
        stated = {field.tag: field.text.strip('"') for field in each if field.text}
        wrong = (name for name in {"ETag", *stated} if stated.get(name) != known.get(name))
        if names := set(wrong) - {"PartNumber"}:
            raise S3Error("InvalidPart", f"part {number} has another {min(names)}")
    for number in numbers[:-1]:
        if by_number[number].content.size < limits.S3_MIN_PART_BYTES:
            raise S3Error("EntityTooSmall", f"part {number} is under 5 MiB, and is not the last")
    return [by_number[number] for number in numbers]


def _checksum(request: Request, upload: MultipartUpload, parts: list[Content]) -> Checksum | None:
    """Return the object's checksum, which must equal any that the request states."""
    stated = checksums.stated_algorithm(request.headers)
    if not (algorithm := upload.algorithm or stated):
        return None
    wanted = request.headers.get("x-amz-checksum-type")
    kind = upload.checksum_type if upload.algorithm else checksums.type_for(algorithm, wanted)
    if stated not in (None, algorithm) or wanted not in (None, kind):
        raise S3Error("BadDigest", f"the upload was begun with a {kind} {algorithm} checksum")
    checksum = checksums.joined(algorithm, kind, parts)
    value = request.headers.get(checksums.header_of(algorithm), checksum.value)
    if value not in (checksum.value, checksum.value.partition("-")[0]):
        raise S3Error("BadDigest", f"the parts do not have the stated {algorithm}")
    return checksum
