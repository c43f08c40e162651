"""The listings of a bucket: its objects in three forms, and its unfinished uploads."""

from typing import Any
from urllib.parse import quote

from aiohttp import web as http

from asyncmr.gateways.s3 import documents
from asyncmr.gateways.s3.call import Call
from asyncmr.wire.objects import Listing, ListObjects, ListUploads, Object, S3Error


class _Page:
    """The parameters and the fields that all listings share."""

    def __init__(self, call: Call, limit_name: str) -> None:
        self.query = call.request.query
        self.prefix, self.delimiter = self.query.get("prefix", ""), self.query.get("delimiter", "")
        self.limit = call.request.page_size(limit_name)
        self._call = call
        self._encoding = self.query.get("encoding-type")
        if self._encoding not in (None, "url"):
            raise S3Error("InvalidArgument", "the only encoding-type is url")

    async def objects(self, after: str) -> Listing:
        wanted = ListObjects(self.prefix, self.delimiter, after, self.limit)
        listing: Listing = await self._call.ask(wanted, Listing)
        return listing

    def encoded(self, key: str | None) -> str | None:
        if key and not (self._encoding or documents.can_hold(key)):
            raise S3Error("InvalidArgument", f"XML cannot hold {key!r:.80}: give encoding-type=url")
        return quote(key) if key and self._encoding else key

    def next_key(self, listing: Listing) -> str | None:
        return self.encoded(listing.next[0]) if listing.next else None

    def entry(self, found: Object, with_owner: bool = True) -> dict[str, Any]:
        content = found.attributes.content
        return {
            "Key": self.encoded(found.key),
            "LastModified": documents.timestamp(found.modified),
            "ETag": documents.quoted(content.etag),
            "ChecksumAlgorithm": content.checksum and content.checksum.algorithm,
            "ChecksumType": content.checksum and content.checksum.type,
            "Size": content.size,
            "StorageClass": "STANDARD",
            "Owner": documents.OWNER if with_owner else None,
        }

    def reply(self, root: str, listing: Listing, fields: dict[str, Any]) -> http.Response:
        shared = {
            "Name": self._call.request.bucket,
            "Prefix": self.encoded(self.prefix),
            "Delimiter": self.encoded(self.delimiter or None),
            "MaxKeys": self.limit,
            "EncodingType": self._encoding,
            "IsTruncated": bool(listing.next),
        }
        prefixes = [{"Prefix": self.encoded(prefix)} for prefix in listing.prefixes]
        return documents.reply(root, shared | fields | {"CommonPrefixes": prefixes})


async def list_objects(call: Call) -> http.Response:
    page = _Page(call, "max-keys")
    listing = await page.objects(marker := page.query.get("marker", ""))
    fields = {
        # Here alone, boto3 would not decode it.
        "Prefix": page.prefix if documents.can_hold(page.prefix) else page.encoded(page.prefix),
        "Marker": page.encoded(marker),
        "NextMarker": page.next_key(listing),
        "Contents": list(map(page.entry, listing.objects)),
    }
    return page.reply("ListBucketResult", listing, fields)


async def list_objects_v2(call: Call) -> http.Response:
    page = _Page(call, "max-keys")
    if page.query["list-type"] != "2":
        raise S3Error("InvalidArgument", "list-type must be 2")
    token, start_after = page.query.get("continuation-token"), page.query.get("start-after")
    try:
        after = bytes.fromhex(token).decode() if token else start_after or ""
    except ValueError:
        raise S3Error("InvalidArgument", "the continuation token is not one of ours") from None
    listing, with_owner = await page.objects(after), page.query.get("fetch-owner") == "true"
    fields = {
        "KeyCount": len(listing.objects) + len(listing.prefixes),
        "ContinuationToken": token,
        "NextContinuationToken": listing.next and listing.next[0].encode().hex(),
        "StartAfter": page.encoded(start_after),
        "Contents": [page.entry(found, with_owner) for found in listing.objects],
    }
    return page.reply("ListBucketResult", listing, fields)


async def list_versions(call: Call) -> http.Response:
    """Without versioning, each object has the one version `null`."""
    page, only = _Page(call, "max-keys"), {"VersionId": "null", "IsLatest": True}
    listing = await page.objects(marker := page.query.get("key-marker", ""))
    fields = {
        "KeyMarker": page.encoded(marker),
        "VersionIdMarker": page.query.get("version-id-marker", ""),
        "NextKeyMarker": page.next_key(listing),
        "NextVersionIdMarker": listing.next and "null",
        "Version": [page.entry(found) | only for found in listing.objects],
    }
    return page.reply("ListVersionsResult", listing, fields)


async def list_uploads(call: Call) -> http.Response:
    page = _Page(call, "max-uploads")
    after, after_id = page.query.get("key-marker", ""), page.query.get("upload-id-marker", "")
    wanted = ListUploads(page.prefix, page.delimiter, after, after_id, page.limit)
    listing: Listing = await call.ask(wanted, Listing)
    uploads = [
        {"Key": page.encoded(upload.key), "Initiated": documents.timestamp(upload.initiated)}
        | documents.upload_fields(upload)
        for upload in listing.uploads
    ]
    fields = {
        "Name": None,
        "MaxKeys": None,
        "Bucket": call.request.bucket,
        "MaxUploads": page.limit,
        "KeyMarker": page.encoded(after),
        "UploadIdMarker": after_id,
        "NextKeyMarker": page.next_key(listing),
        "NextUploadIdMarker": listing.next and listing.next[1],
        "Upload": uploads,
    }
    return page.reply("ListMultipartUploadsResult", listing, fields)
