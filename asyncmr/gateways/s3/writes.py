"""The operations that put, copy and delete whole objects."""

import time
from contextlib import aclosing
from urllib.parse import parse_qsl

from aiohttp import web as http
from msgspec.structs import replace

from asyncmr.base import errors, limits
from asyncmr.gateways.s3 import checksums, documents, reads
from asyncmr.gateways.s3.bodies import Stream
from asyncmr.gateways.s3.call import Call
from asyncmr.gateways.s3.failures import code_and_status
from asyncmr.gateways.s3.request import bucket_and_key, etags
from asyncmr.wire import objects, protocol
from asyncmr.wire.api import ErrorInfo
from asyncmr.wire.objects import Attributes, Condition, Content, Object, S3Error


def check_version(version: str | None) -> None:
    if version not in (None, "null"):
        raise S3Error("InvalidArgument", "there is no versioning, so the only version id is null")


async def put_object(call: Call) -> http.Response:
    body = call.body(must_have_length=True)
    content = await _store(call, body, body.algorithm, call.request.stored_headers())
    headers = documents.checksum_headers(content.checksum)
    return http.Response(headers={"ETag": documents.quoted(content.etag)} | headers)


async def _store(
    call: Call, data: Stream, algorithm: str | None, headers: dict[str, str]
) -> Content:
    key, condition = call.request.key, call.request.condition()

    async def put(source: objects.Inline | objects.Staged) -> Content:
        attributes = Attributes(data.content(algorithm), headers)
        await call.ask(objects.PutObject(key, condition, attributes, source))
        return attributes.content

    if data.size is not None and data.size <= protocol.SMALL_BYTES:
        return await put(objects.Inline(await data.read_all(protocol.SMALL_BYTES)))
    await call.ask(objects.CheckPut(key, condition))
    async with call.staged(data) as staged:
        return await put(staged)


async def copy_source(call: Call) -> tuple[str, Object]:
    """Return the bucket and the object that a copy names, if the copy's conditions hold."""
    path, _, query = call.request.headers["x-amz-copy-source"].partition("?")
    check_version(dict(parse_qsl(query)).get("versionId"))
    bucket, key = bucket_and_key(path)
    if not key:
        raise S3Error("InvalidArgument", "write x-amz-copy-source as BUCKET/KEY")
    found = await call.find(key, bucket)
    if not reads.is_modified(call.request, found, "x-amz-copy-source-"):
        raise errors.PreconditionFailed(f"{key} is a version that the request excludes")
    return bucket, found


@reads.restarted_if_replaced
async def copy_object(call: Call) -> http.Response:
    """The copy shares the original's blocks, unless a new checksum must be computed."""
    request = call.request
    directive = request.headers.get("x-amz-metadata-directive", "COPY").upper()
    if directive not in ("COPY", "REPLACE"):
        raise S3Error("InvalidArgument", "x-amz-metadata-directive is COPY or REPLACE")
    bucket, found = await copy_source(call)
    content = replace(found.attributes.content, upload="")
    headers = found.attributes.headers if directive == "COPY" else request.stored_headers()
    algorithm = checksums.algorithm_named(request.headers.get("x-amz-checksum-algorithm"))
    if (bucket, found.key, directive, algorithm) == (request.bucket, request.key, "COPY", None):
        raise S3Error("InvalidRequest", "a copy of an object onto itself must replace its metadata")
    modified = None
    if algorithm and not (content.checksum and content.checksum.algorithm == algorithm):
        async with aclosing(call.read(bucket, found, 0, content.size)) as pieces:
            data = Stream(pieces, content.size, [algorithm])
            content = await _store(call, data, algorithm, headers)
    else:
        source = objects.Copied(bucket, found.key, found.version)
        attributes = Attributes(content, headers)
        put = objects.PutObject(request.key, request.condition(), attributes, source)
        modified = await call.ask(put, float | None)
    fields = {
        "ETag": documents.quoted(content.etag),
        "LastModified": documents.timestamp(modified or time.time()),
    }
    return documents.reply("CopyObjectResult", fields | documents.checksum_fields(content.checksum))


async def _delete(call: Call, keys: list[tuple[str, Condition]]) -> list[errors.Error | None]:
    problems = await call.ask(objects.DeleteObjects(keys), list[ErrorInfo | None])
    return [found and errors.from_code(found.code, found.message) for found in problems]


async def delete_object(call: Call) -> http.Response:
    [problem] = await _delete(call, [(call.request.key, call.request.condition())])
    if problem:
        raise problem
    return http.Response(status=204)


async def delete_objects(call: Call) -> http.Response:
    document = documents.parse(await call.small_body(), "Delete")
    named = [{field.tag: field.text or "" for field in each} for each in document.iter("Object")]
    if not (0 < len(named) <= limits.S3_PAGE and all(each.get("Key") for each in named)):
        raise S3Error("MalformedXML", f"name 1 to {limits.S3_PAGE} objects, each with a Key")
    for each in named:
        check_version(each.get("VersionId"))
        if other := each.keys() - {"Key", "VersionId", "ETag"}:
            raise S3Error("NotImplemented", f"a deletion cannot depend on {min(other)}")
    keys = [(each["Key"], Condition(etags(each.get("ETag", "")))) for each in named]
    deleted, failed = [], []
    for each, problem in zip(named, await _delete(call, keys), strict=True):
        entry = {"Key": each["Key"], "VersionId": each.get("VersionId")}
        if problem:
            failed.append(entry | {"Code": code_and_status(problem)[0], "Message": str(problem)})
        elif document.findtext("Quiet", "").lower() != "true":
            deleted.append(entry)
    return documents.reply("DeleteResult", {"Deleted": deleted, "Error": failed})
