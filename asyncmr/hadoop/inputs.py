"""Hadoop's text input formats: which files they take, where they split, and what a mapper sees."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice, pairwise, starmap
from posixpath import basename, normpath

from asyncmr import kernel
from asyncmr.base import globs, limits, paths
from asyncmr.base.compression import codec_of
from asyncmr.base.errors import BadInput, NotFound, TooLarge
from asyncmr.base.units import parse_size
from asyncmr.formats import Source, delimited, lines
from asyncmr.hadoop.properties import Properties
from asyncmr.jobs.streaming import Cut, OpenSource
from asyncmr.kernel.plain.records import take_frame
from asyncmr.wire.tasks import File, Slice

_PREFIX = "mapreduce.input."
_LOCAL_BLOCK_BYTES = 32 * limits.MIB
_LAST_SPLIT_SLACK = 1.1


class Input:
    """Chooses, splits and reads a job's input files as Hadoop's input format would."""

    def __init__(self, properties: Properties, has_mapper: bool) -> None:
        formats = "TextInputFormat", "KeyValueTextInputFormat", "NLineInputFormat"
        kind = properties.java_class("mapred.input.format.class", *formats) or formats[0]
        self.has_offset_keys = kind != "KeyValueTextInputFormat"
        self.delimiter = properties.data("textinputformat.record.delimiter", "")
        self._is_recursive = properties.flag(_PREFIX + "fileinputformat.input.dir.recursive", False)
        self._skips_subdirectories = properties.flag(
            _PREFIX + "fileinputformat.input.dir.nonrecursive.ignore.subdirs", False
        )
        lines_per_map = properties.number(_PREFIX + "lineinputformat.linespermap", 1, least=1)
        self._lines_per_map = lines_per_map if kind == "NLineInputFormat" else 0
        self._least_bytes = properties.number(_PREFIX + "fileinputformat.split.minsize", 1)
        properties.text(_PREFIX + "fileinputformat.split.maxsize")  # Hadoop ignores it too.
        self._maps = max(1, properties.number("mapreduce.job.maps", 1))
        self._local_block_bytes = parse_size(
            properties.text("fs.local.block.size") or _LOCAL_BLOCK_BYTES
        )

        between = properties.data(_PREFIX + "keyvaluelinerecordreader.key.value.separator")
        self._key_end = between[:1] or b"\t"
        joiner = properties.data("stream.map.input.field.separator")
        ignores_key = properties.flag("stream.map.input.ignoreKey", kind == formats[0])
        self._sends_key = not (has_mapper and ignores_key)
        self._joiner = joiner if has_mapper else b"\t" if self.has_offset_keys else self._key_end
        self.identity_cut = Cut(self._joiner, 1, False)

    def divide(self, inputs: list[tuple[str, list[File]]], open_source: OpenSource) -> list[Slice]:
        """Returns the splits, largest first, as Hadoop numbers the parts of a map-only job."""
        files = [file for pattern, found in inputs for file in self._taken(pattern, found)]
        goal_bytes = sum(file.size for file in files) // self._maps
        splits: list[Slice] = []
        for file in files:
            if codec_of(file.path) or delimited.overlaps_itself(self.delimiter):
                starts = iter([0])
            elif self._lines_per_map:
                starts = self._line_starts(file, open_source)
            else:
                starts = self._even_starts(file, goal_bytes)
            edges = [*islice(starts, limits.TASKS_PER_STAGE + 1), file.size]
            splits += [file.slice(*ends) for ends in pairwise(edges)]
            if len(splits) > limits.TASKS_PER_STAGE:
                raise TooLarge(f"a job may have at most {limits.TASKS_PER_STAGE:,} maps")
        return sorted(splits, key=lambda piece: -self.as_reported(piece)[1])

    def as_reported(self, piece: Slice) -> tuple[int, int]:
        """Returns a split's start and length as Hadoop reports them to the mapper.

        NLineInputFormat moves the edges between splits back by one byte.
        """
        if not self._lines_per_map:
            return piece.start, piece.size
        return (piece.start - 1, piece.size) if piece.start else (0, piece.size - 1)

    def _taken(self, pattern: str, files: list[File]) -> Iterator[File]:
        """Yields the files that Hadoop would read, which by default are not in subdirectories."""
        named = [normpath("/" + paths.display(p).lstrip("/")) for p in globs.expand_braces(pattern)]
        if all(paths.is_hidden(basename(path)) for path in named):
            raise NotFound(
                f"the input {paths.display(pattern)} names nothing, since names that start with _ "
                "or a dot are skipped"
            )
        deepest = max(path.count("/") for path in named) + 1
        is_recursive = self._is_recursive or "**" in pattern.split("/")
        for file in files:
            path = normpath("/" + paths.display(file.path).lstrip("/"))
            if is_recursive or path.count("/") <= deepest:
                if not paths.is_hidden(basename(path)):
                    yield file
            elif not self._skips_subdirectories:
                raise BadInput(
                    f"{paths.display(file.path)} is in a subdirectory; to read it, give "
                    f"-D {_PREFIX}fileinputformat.input.dir.recursive=true"
                )

    def _even_starts(self, file: File, goal_bytes: int) -> Iterator[int]:
        block_bytes = max((block.size for block in file.blocks), default=self._local_block_bytes)
        size, start = max(self._least_bytes, min(goal_bytes, block_bytes), 1), 0
        yield start
        while (file.size - start) / size > _LAST_SPLIT_SLACK:
            yield (start := start + size)

    def _line_starts(self, file: File, open_source: OpenSource) -> Iterator[int]:
        with open_source(file.slice()) as source:
            yield from islice((at for at, _ in self._records(source)), 0, None, self._lines_per_map)

    def read(self, source: Source) -> Iterator[tuple[int, bytes]]:
        if source.end is not None and not self._lines_per_map:
            # In Hadoop, a line that starts right at a split's edge belongs to the one before.
            source = replace(source, start=source.start + bool(source.start), end=source.end + 1)
        if not self.delimiter and self._sends_key != self.has_offset_keys:
            for _, chunk in lines.line_chunks(source):
                chunk = lines.ended_by_lf(chunk)
                if self._sends_key:
                    chunk = kernel.rejoin_lines(chunk, self._key_end, 1, self._joiner)
                yield kernel.count_lines(chunk), chunk
            return
        sent = starmap(self._line, self._records(source))
        yield from iter(partial(take_frame, sent), (0, b""))

    def _records(self, source: Source) -> Iterator[tuple[int, bytes]]:
        if self.delimiter:
            yield from delimited.records(source, self.delimiter)
            return
        for offset, chunk in lines.line_chunks(source):
            for line in chunk.splitlines(keepends=True):
                yield offset, line.rstrip(b"\r\n")
                offset += len(line)

    def _line(self, offset: int, record: bytes) -> bytes:
        key, value = (
            (b"%d" % offset, record)
            if self.has_offset_keys
            else record.partition(self._key_end)[::2]
        )
        return (key + self._joiner if self._sends_key else b"") + value + b"\n"
