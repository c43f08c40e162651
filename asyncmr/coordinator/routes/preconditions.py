"""Evaluates HTTP's conditional headers, such as `If-Match`, against what is at a path."""

from aiohttp import web as http

from asyncmr.base.errors import PreconditionFailed
from asyncmr.coordinator.routes.files import joining
from asyncmr.storage.metadata import namespace
from asyncmr.storage.metadata.database import Transaction

_HEADERS = "If-Match", "If-None-Match", "If-Unmodified-Since"


def check(tx: Transaction, request: http.Request, path: str) -> None:
    """Raise if a condition fails. Call it in the transaction that reads or changes the path."""
    if not any(name in request.headers for name in _HEADERS):
        return
    inode = namespace.find(tx, path)
    etag = inode and joining.etag_of(namespace.files_at(tx, path))
    since = request.if_unmodified_since
    if "If-Match" in request.headers:
        if not _names(request, "If-Match", etag):
            raise PreconditionFailed(f"{path} is not the version that If-Match names")
    elif inode and since and int(inode.modified) > since.timestamp():
        raise PreconditionFailed(f"{path} has changed since If-Unmodified-Since")
    if etag and _names(request, "If-None-Match", etag):
        if request.method in ("GET", "HEAD"):
            raise http.HTTPNotModified(headers={"ETag": etag})
        raise PreconditionFailed(f"{path} exists, in a version that If-None-Match excludes")


def _names(request: http.Request, header: str, etag: str | None) -> bool:
    tags = {tag.strip() for line in request.headers.getall(header, []) for tag in line.split(",")}
    is_weakly_named = header == "If-None-Match" and f"W/{etag}" in tags
    return etag is not None and (is_weakly_named or not tags.isdisjoint({"*", etag}))
