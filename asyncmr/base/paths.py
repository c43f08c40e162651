"""Path rules that hold on every file system: valid spellings, and what an output may replace."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from posixpath import basename, dirname, join
from typing import Any, NamedTuple, Protocol

from asyncmr.base import limits
from asyncmr.base.compression import SUFFIXES
from asyncmr.base.errors import AlreadyExists, Conflict, InvalidRequest

# A directory for temporary files that the coordinator deletes by itself. Listing `/` omits it.
SYSTEM = "/.asyncmr"
STAGING, RESULTS = f"{SYSTEM}/staging", f"{SYSTEM}/results"
MULTIPART = f"{SYSTEM}/multipart"
CONTINUOUS_REJECTS = f"{SYSTEM}/rejects"
EARLIER = f"{SYSTEM}/earlier"  # Put before the path of a part that new ones must fit.
SUCCESS, REJECTS = "_SUCCESS", "_rejects"

# What a cluster stores beside files, and a job can name as KIND://NAME.
_RESOURCE = re.compile(r"(table|topic|index)://(.*)", re.DOTALL)
_RESOURCE_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,199}")
_EXTERNAL = re.compile(r"file:|[A-Za-z][A-Za-z0-9+.-]+://")
_FORBIDDEN = re.compile("[\x00-\x1f\x7f\ud800-\udfff]")
_PASSWORD = re.compile(r"(?<=://)([^/:\s]*):[^/\s]*@")
_USUAL_SUFFIXES = ".parquet", ".csv", ".tsv", ".jsonl", ".json", ".txt", ".msgpack"


class Node(NamedTuple):
    """A file or a directory in a `Tree`."""

    path: str
    is_directory: bool
    size: int


class Tree(Protocol):
    """The read-only view of a file system that these rules need."""

    def stat(self, path: str) -> Node | None: ...

    def children(self, path: str) -> Iterable[Node]:
        """A directory's entries, in name order."""


class Resource(NamedTuple):
    """Something in a cluster that is not a file, such as `table://users`."""

    kind: str
    name: str


def resource_of(path: str) -> Resource | None:
    return Resource(*found.groups()) if (found := _RESOURCE.match(path)) else None


def checked_name(kind: str, name: object) -> str:
    """Returns the name of a resource of this kind, such as "table", or refuses it."""
    if not (isinstance(name, str) and _RESOURCE_NAME.fullmatch(name)):
        raise InvalidRequest(
            f"{name!r:.80} cannot name {'an' if kind[0] == 'i' else 'a'} {kind}: "
            "use up to 200 letters, digits and _ . -, "
            "and start with neither . nor -"
        )
    return name


def refuse_resource(path: object, what: str = "a local run") -> None:
    if isinstance(path, str) and resource_of(path):
        raise InvalidRequest(
            f"{what} cannot use {path}, which needs a job on a cluster: start one with "
            "`asyncmr cluster` or asyncmr.LocalCluster(), and use `asyncmr run --url` or a client"
        )


def is_external(path: str) -> bool:
    """Whether a path is outside the cluster's storage: a `file:` path or a URL."""
    return bool(_EXTERNAL.match(path)) and not resource_of(path)


def is_kafka(path: str) -> bool:
    return path.startswith("kafka://")


def is_web_address(path: str) -> bool:
    return path.startswith(("http://", "https://"))


def local_path(path: str) -> str | None:
    """Returns the path on this machine that a `file:` path names, or None for any other path."""
    return re.sub("^file:(//)?", "", path) if path.startswith("file:") else None


def as_local(path: str | os.PathLike[str]) -> str:
    """The `file:` path for a path on this machine. A URL stays as it is."""
    if not (path := os.fspath(path)):
        raise InvalidRequest("a path cannot be empty")
    refuse_resource(path)
    path = local_path(path) or path
    return path if is_external(path) else "file:" + os.path.abspath(os.path.expanduser(path))


def listed(given: Any) -> list[Any]:
    """Returns one path or several as a list."""
    return [given] if isinstance(given, str | os.PathLike) else list(given)


def mapped(change: Callable[[Any], str], inputs: Any) -> Any:
    """Applies `change` to each path in `inputs`, which may be a path, a list or a dict of those."""
    if isinstance(inputs, str | os.PathLike):
        return change(inputs)
    if isinstance(inputs, Mapping):
        return {name: mapped(change, named) for name, named in inputs.items()}
    if not isinstance(inputs, Iterable):
        raise InvalidRequest(f"{inputs!r:.80} is not a path")
    return [mapped(change, item) for item in inputs]


def display(path: str) -> str:
    """Returns a path as messages show it: without `file:`, and with any password hidden."""
    if resource_of(path):
        return path.partition("#")[0]  # The rest numbers one of its shards.
    return local_path(path) or without_passwords(path)


def without_passwords(text: str) -> str:
    """Replaces the password of each URL in `text` with `***`."""
    return _PASSWORD.sub(r"\1:***@", text) if "@" in text else text


def normalize(path: str) -> str:
    """Validates a cluster path, and returns its canonical form."""
    if _FORBIDDEN.search(path):
        raise InvalidRequest(f"the path {path!r:.200} has a control character or is not UTF-8")
    names = [name for name in path.split("/") if name not in ("", ".")]
    if ".." in names:
        raise InvalidRequest(f"the path {path!r:.200} contains '..'")
    if len(path.encode()) > limits.PATH_BYTES or len(names) > limits.PATH_DEPTH:
        raise InvalidRequest(
            f"a path may have at most {limits.PATH_BYTES} bytes and {limits.PATH_DEPTH} parts"
        )
    return "/" + "/".join(names)


def is_within(path: str, directory: str) -> bool:
    return path == directory or path.startswith(directory.rstrip("/") + "/")


def ancestors(path: str) -> Iterator[str]:
    """The directories above a path, nearest first."""
    while (parent := dirname(path)) != path:
        yield (path := parent)


def is_hidden(name: str) -> bool:
    return name.startswith(("_", "."))


def is_written_by_jobs(path: str, part_suffix: str | None = None) -> bool:
    """Whether a file has a name that jobs give their output, such as `part-00000` or `_SUCCESS`."""
    return bool(_names_of_jobs(part_suffix or "").fullmatch(basename(path)))


@cache
def _names_of_jobs(part_suffix: str) -> re.Pattern[str]:
    suffix = "|".join(map(re.escape, (*_USUAL_SUFFIXES, part_suffix)))
    codec = "|".join(map(re.escape, SUFFIXES.values()))
    part = rf"part-([mr]-)?\d{{5,}}(-[0-9a-f]{{8}})?({suffix})?({codec})?"
    rejects = rf"{REJECTS}(-\d{{8}}-\d{{6}}-[0-9a-f]{{8}})?"  # It may have its job's id.
    return re.compile(rf"{part}|{SUCCESS}|{rejects}|\.({part}|{SUCCESS})\.crc")


def files_under(tree: Tree, node: Node, hidden: list[str] | None = None) -> Iterator[Node]:
    """Yields the node itself if it is a file, or else all files under it in name order.

    If `hidden` is given, hidden names are left out and added to it.
    """
    if not node.is_directory:
        yield node
        return
    for child in tree.children(node.path):
        if hidden is not None and is_hidden(basename(child.path)):
            hidden.append(child.path)
        else:
            yield from files_under(tree, child, hidden)


def check_output(
    tree: Tree, output: str, overwrite: bool, inputs: Iterable[str], part_suffix: str | None = None
) -> None:
    """Raises unless the output is new, or can be replaced without losing any other data."""
    node = tree.stat(output)
    if node is None:
        above = next(filter(None, map(tree.stat, filter(None, ancestors(output)))), None)
        if above and not above.is_directory:
            raise Conflict(f"the output {output} cannot be made: {above.path} is a file")
        return
    if not overwrite:
        raise AlreadyExists(f"the output {output} already exists; give overwrite to replace it")
    if held := next((path for path in inputs if is_within(path, output)), None):
        raise Conflict(f"the output {output} holds the input {held}, so it is not replaced")
    if node.is_directory and not list(tree.children(output)):
        return
    if not node.is_directory or not tree.stat(join(output, SUCCESS)):
        raise Conflict(f"{output} is not an earlier job's output, so it is not replaced")
    for file in files_under(tree, node):
        if not is_written_by_jobs(file.path, part_suffix):
            raise Conflict(f"{output} is not replaced: no job wrote {file.path}")


def check_published(tree: Tree, output: str, sizes: Mapping[str, int]) -> None:
    """Raises unless the output holds `_SUCCESS` and every part, with the expected sizes.

    This is for when the staged parts are gone: either an earlier attempt published them, or they
    were lost.
    """
    for name, size in {SUCCESS: 0, **sizes}.items():
        if not (node := tree.stat(join(output, name))) or node.size != size:
            raise Conflict(f"the job's hidden directory beside {output} was removed while it ran")
