"""Reads and writes S3's XML documents, and the values in them and in its headers."""

import re
import time
from collections.abc import Mapping
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from aiohttp import web as http

from asyncmr.gateways.s3 import checksums
from asyncmr.wire.objects import Checksum, MultipartUpload, S3Error

OWNER = {"ID": "asyncmr", "DisplayName": "asyncmr"}
_NAMESPACE = "http://s3.amazonaws.com/doc/2006-03-01/"
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def reply(root: str, fields: Mapping[str, Any], status: int = 200) -> http.Response:
    """A dict is an element with children, a list repeats its element, and None leaves it out."""
    document = Element(root, {"xmlns": _NAMESPACE} if status == 200 else {})
    _fill(document, fields)
    body = ElementTree.tostring(document, "UTF-8", xml_declaration=True)
    body = body.replace(b"\r", b"&#13;")  # A parser would turn it into a line feed.
    return http.Response(body=body, status=status, content_type="application/xml")


def _fill(parent: Element, fields: Mapping[str, Any]) -> None:
    for name, given in fields.items():
        for value in given if isinstance(given, list) else [given] * (given is not None):
            child = ElementTree.SubElement(parent, name)
            if isinstance(value, dict):
                _fill(child, value)
            else:
                child.text = str(value).lower() if isinstance(value, bool) else str(value)


def can_hold(text: str) -> bool:
    return not _NOT_XML.search(text)


def parse(body: bytes, root: str) -> Element:
    """Return a document with the namespace taken off its tags."""
    try:
        document = ElementTree.fromstring(body)
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise S3Error("MalformedXML", f"the body is not XML: {error}") from None
    for element in document.iter():
        element.tag = element.tag.rpartition("}")[2]
    if document.tag != root:
        raise S3Error("MalformedXML", f"the body must be a <{root}>")
    return document


def timestamp(seconds: float) -> str:
    """In whole seconds, so that it equals the `Last-Modified` header."""
    return time.strftime("%Y-%m-%dT%H:%M:%S.000Z", time.gmtime(seconds))


def quoted(etag: str) -> str:
    return f'"{etag}"'


def upload_fields(upload: MultipartUpload) -> dict[str, Any]:
    return {
        "UploadId": upload.id,
        "Initiator": {"ID": upload.initiator, "DisplayName": upload.initiator},
        "Owner": OWNER,
        "StorageClass": "STANDARD",
        "ChecksumAlgorithm": upload.algorithm,
        "ChecksumType": upload.algorithm and upload.checksum_type,
    }


def checksum_fields(checksum: Checksum | None, with_type: bool = True) -> dict[str, str | None]:
    if not checksum:
        return {}
    kind = checksum.type if with_type else None
    return {f"Checksum{checksum.algorithm}": checksum.value, "ChecksumType": kind}


def checksum_headers(checksum: Checksum | None) -> dict[str, str]:
    if not checksum:
        return {}
    name = checksums.header_of(checksum.algorithm)
    return {name: checksum.value, "x-amz-checksum-type": checksum.type}
