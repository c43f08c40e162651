"""Reads a stored input on the client, with the formats that jobs use. It blocks.

`client` is the `AsyncClient`, which imports this module.
"""

from collections.abc import AsyncIterator, Generator, Iterator, Mapping
from posixpath import join
from typing import Any

from asyncmr.base import compression, errors, paths
from asyncmr.client import streams
from asyncmr.client.streams import Run
from asyncmr.formats import Source, registry
from asyncmr.formats.base import Pair, splitting_of
from asyncmr.wire.option_types import ReadingOptions
from asyncmr.wire.options import Options, checked

_AT_ONCE = 1000


def read(client: Any, run: Run, pattern: str, given: Mapping[str, Any]) -> Generator[Pair]:
    for name in given.keys() - ReadingOptions.__annotations__.keys():
        raise errors.InvalidRequest(f"records does not take the option {name}")
    if resource := paths.resource_of(pattern):
        for name in (name for name, value in given.items() if value is not None):
            raise errors.InvalidRequest(f"the option {name} is for files, and not for {pattern}")
        yield from _of_resource(client, run, resource.kind, resource.name)
        return
    options = checked({**given, "input_format": None}, Options)
    format_, encoding = registry.format_of(given.get("input_format")), options.encoding or "utf-8"
    for option in "delimiter", "record_delimiter", "skip_rows":
        registry.adjust([format_], option, getattr(options, option))
    splitting_of(format_, encoding)  # It checks the format's settings.
    for path in files_in(client, run, pattern):
        with streams.opened(client.open(path), run) as file:
            data = compression.inflated(file, path) if file.peek(1) else file  # type: ignore[attr-defined]
            yield from format_.read(Source(path, data, encoding=encoding))


def files_in(client: Any, run: Run, pattern: str) -> Iterator[str]:
    """The files that a job would read for this input, in the same order."""

    def under(path: str) -> Iterator[str]:
        if run(client.stat(path)).type == "file":
            yield path
            return
        for entry in run(client.ls(path)):
            if not paths.is_hidden(entry.name):
                inner = join(path, entry.name)
                yield from [inner] if entry.type == "file" else under(inner)

    if not (matches := run(client.glob(pattern))):
        raise errors.NotFound(f"the input {pattern} does not exist")
    for path in matches:
        yield from under(path)


def _of_resource(client: Any, run: Run, kind: str, name: str) -> Iterator[Pair]:
    if kind == "index":
        raise errors.InvalidRequest("an index cannot be an input; search it instead")
    found: AsyncIterator[Any] = (
        client.table(name).scan() if kind == "table" else client.topic(name).read()
    )

    async def some() -> list[Any]:
        taken = []
        async for item in found:
            taken.append(item if kind == "table" else (item.key, item.value))
            if len(taken) == _AT_ONCE:
                break
        return taken

    while taken := run(some()):
        yield from taken
