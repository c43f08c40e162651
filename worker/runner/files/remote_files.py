"""Reads files at URLs such as `s3://` through fsspec, with each worker's own credentials.

Many of fsspec's methods take a path for a pattern, so that `rm("day[7]")` would remove `day7`.
Only those that take one literal path are used.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any
from urllib.parse import unquote

from asyncmr.base import errors, globs, paths
from asyncmr.wire.tasks import File

BLOCK_BYTES = 8 << 20
_FILE_SERVER = re.compile(r"(?P<server>s?ftp://[^/]*)(?P<path>/.*)", re.DOTALL)


class Store:
    """The file system that a URL names, as a `paths.Tree`. `path` is the URL's own within it."""

    def __init__(self, url: str) -> None:
        self._url = url
        with as_bad_input(url):
            try:
                from fsspec import get_filesystem_class, url_to_fs

                if found := _FILE_SERVER.fullmatch(url):
                    # fsspec would cut the path at ? or #, and leave the password encoded.
                    kind = get_filesystem_class(url.partition(":")[0])
                    login = kind._get_kwargs_from_urls(found["server"])
                    decoded = {k: unquote(login[k]) for k in ("username", "password") if k in login}
                    self.system = kind(**login | decoded)
                    self.path = found["path"]
                else:
                    self.system, self.path = url_to_fs(url)
            except (ImportError, ValueError) as error:
                raise errors.InvalidRequest(
                    f"{url} needs fsspec and its package for this kind of URL on every worker, "
                    f"such as `pip install asyncmr[s3]` ({error})"
                ) from None
        self.is_s3 = hasattr(self.system, "call_s3")

    def url_of(self, path: str) -> str:
        """Some systems drop the scheme from a path, and some the host too."""
        return self._url.rstrip("/").removesuffix(self.path.rstrip("/")) + path

    def _node(self, path: str, found: dict[str, Any]) -> paths.Node:
        if found["type"] == "link":  # A listing gives the link's own size.
            found = self.system.info(path)
        if found["type"] != "directory" and found.get("size") is None:
            raise errors.BadInput(f"the server does not tell the size of {path}")
        return paths.Node(path, found["type"] == "directory", int(found.get("size") or 0))

    def stat(self, path: str) -> paths.Node | None:
        self.system.invalidate_cache()  # Listings change as tasks write.
        try:
            node = self._node(path, self.system.info(path))
        except FileNotFoundError:
            return None
        with suppress(PermissionError):  # Some may read an object, but not list its neighbours.
            if self.is_s3 and not node.is_directory and self.system.isdir(path):
                # Some tools mark a directory with an empty object. Above the URL's own path,
                # only the directory can be meant.
                if node.size and path not in paths.ancestors(self.path):
                    raise errors.BadInput(
                        f"{self.url_of(path)} is both an object and a directory; "
                        f"for the files in the directory, write {self.url_of(path)}/*"
                    )
                return paths.Node(path, True, 0)
        return node

    def children(self, path: str) -> Iterator[paths.Node]:
        """In an object store, an object and a directory may have the same name. Both are listed."""
        self.system.invalidate_cache()
        path = path.rstrip("/") or path
        entries = self.system.ls(path, detail=True)
        for entry in sorted(entries, key=lambda e: (e["name"], e["type"] == "directory")):
            name = entry["name"].rstrip("/")
            if name != path:
                yield self._node(name, entry)
            elif self.is_s3 and (entry["type"] == "directory" or entry["size"]):
                raise errors.BadInput(
                    f"{self.url_of(path)}/ holds an object whose key has an empty name after that "
                    "slash, as in a//b; rename it"
                )


@contextmanager
def as_bad_input(url: str) -> Iterator[None]:
    """Report any error of a store's library as `BadInput`, without its unhelpful traceback."""
    try:
        yield
    except errors.Error:
        raise
    except Exception as error:
        raise errors.BadInput(f"cannot use {url}: {type(error).__name__}: {error}") from None


def list_input(pattern: str, hidden: list[str]) -> list[File]:
    store = Store(pattern)
    with as_bad_input(pattern):
        try:
            nodes = globs.input_files(store, store.path, hidden)
        except errors.NotFound as error:
            raise errors.NotFound(str(error).replace(store.path, pattern, 1)) from None
    return [File(store.url_of(node.path), node.size) for node in nodes]


def open_input(url: str, size: int, reads_ahead: bool = True) -> IO[bytes]:
    store = Store(url)
    store.system.invalidate_cache()
    caching = {"cache_type": "none"} if store.is_s3 and not reads_ahead else {}
    file: Any = store.system.open(store.path, "rb", block_size=BLOCK_BYTES, **caching)
    if size and (file.size if hasattr(file, "size") else store.system.size(store.path)) != size:
        raise errors.BadInput(f"{url} has changed since the job began")
    return file  # type: ignore[no-any-return]
