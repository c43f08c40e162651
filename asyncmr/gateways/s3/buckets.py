"""The operations on buckets, apart from listing their contents."""

import re

from aiohttp import web as http

from asyncmr.base import errors
from asyncmr.gateways.s3 import documents
from asyncmr.gateways.s3.call import Call
from asyncmr.wire import objects
from asyncmr.wire.objects import Bucket, S3Error

_NAME = re.compile(r"(?!\d+\.\d+\.\d+\.\d+$)(?!.*(\.\.|\.-|-\.))[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]")
_MOST_LISTED = 10_000


async def list_buckets(call: Call) -> http.Response:
    query = call.request.query
    prefix, after = query.get("prefix"), query.get("continuation-token", "")
    every: list[Bucket] = await call.ask(objects.ListBuckets(), list[Bucket])
    found = [b for b in every if b.name.startswith(prefix or "") and b.name > after]
    shown = found[: call.request.number("max-buckets", len(found), 1, _MOST_LISTED)]
    listed = [{"Name": b.name, "CreationDate": documents.timestamp(b.created)} for b in shown]
    fields = {
        "Owner": documents.OWNER,
        "Buckets": {"Bucket": listed},
        "ContinuationToken": shown[-1].name if len(found) > len(shown) else None,
        "Prefix": prefix,
    }
    return documents.reply("ListAllMyBucketsResult", fields)


async def create_bucket(call: Call) -> http.Response:
    bucket, region = call.request.bucket, None
    if body := await call.small_body():
        settings = documents.parse(body, "CreateBucketConfiguration")
        if other := [element.tag for element in settings if element.tag != "LocationConstraint"]:
            raise S3Error("NotImplemented", f"a bucket cannot have {other[0]}")
        region = settings.findtext("LocationConstraint")
    if not _NAME.fullmatch(bucket):
        try:  # Some clients create every bucket that they write to, and a directory has any name.
            await call.ask(objects.CheckBucket())
        except errors.Error as error:
            if error.code != "NoSuchBucket":
                raise
            raise S3Error(
                "InvalidBucketName", "a new bucket's name has 3 to 63 of a-z, 0-9, dots and hyphens"
            ) from None
    await call.ask(objects.CreateBucket(may_exist=not region))  # As in S3's default region.
    return http.Response(headers={"Location": call.request.raw_path})


async def head_bucket(call: Call) -> http.Response:
    await call.ask(objects.CheckBucket())
    return http.Response(headers={"x-amz-bucket-region": "us-east-1"})


async def delete_bucket(call: Call) -> http.Response:
    await call.ask(objects.DeleteBucket())
    return http.Response(status=204)


async def get_location(call: Call) -> http.Response:
    await call.ask(objects.CheckBucket())
    return documents.reply("LocationConstraint", {})


async def get_versioning(call: Call) -> http.Response:
    await call.ask(objects.CheckBucket())
    return documents.reply("VersioningConfiguration", {})
