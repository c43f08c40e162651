"""The documents of a shard on a local disk, in tantivy. Every call blocks.

Searches may run at any time. Of the other calls, only one may run at a time.
"""

import json
import os
import struct
import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import tantivy
from tantivy import Query

from asyncmr.base import limits
from asyncmr.base.errors import Unavailable
from asyncmr.search import columns
from asyncmr.search.api import ID, Search
from asyncmr.search.documents import Change
from asyncmr.search.fields import Fields
from asyncmr.search.messages import Part, Statistics
from asyncmr.search.queries import restricted
from asyncmr.search.searching import Searching

META = "meta.json"  # Lists the segments. No other file of tantivy's ever changes.
_MANAGED = ".managed.json"  # Lists the files that tantivy may delete.
_SEGMENT_SUFFIXES = "idx", "pos", "term", "store", "fast", "fieldnorm"
_LEAST_WRITER_BYTES = 16 * limits.MIB
_FOOTER_END = struct.Struct("<II")  # The footer's size, and a mark.


class Damaged(Unavailable):
    """The local copy is damaged, or its disk has failed or is full."""


class Engine:
    def __init__(self, folder: Path, fields: Fields, writer_bytes: int = 0) -> None:
        """Open what the folder holds, or start with no documents."""
        self.folder = folder
        self._fields = fields
        self._writer_bytes = max(writer_bytes, _LEAST_WRITER_BYTES)
        self._writer: Any = None
        self._open()

    def _open(self) -> None:
        own = [name for name in os.listdir(self.folder) if not name.startswith(".")]
        (self.folder / _MANAGED).write_text(json.dumps(own))
        index = tantivy.Index(columns.schema_of(self._fields), str(self.folder))
        columns.register_analyzers(index, self._fields)
        index.config_reader("manual")
        self._index = index

    def _writing(self) -> Any:
        self._writer = self._writer or self._index.writer(self._writer_bytes, 1)
        return self._writer

    def apply(self, changes: Iterable[Change], origin: str = "") -> None:
        """Make changes to different ids, and let searches find them."""
        writer, has_documents = self._writing(), self._index.searcher().num_docs > 0
        for document_id, source in changes:
            if has_documents:
                writer.delete_documents_by_term(ID, document_id)
            if source is not None:
                writer.add_document(columns.document_of(self._fields, document_id, source, origin))
        writer.commit()
        self._index.reload()

    def rest(self) -> None:
        """Wait for merges, and free the writer's memory and threads."""
        if writer := self._writer:
            self._writer = None
            writer.wait_merging_threads()
            self._index.reload()

    def join(self, parts: list[Part]) -> None:
        """Add segments whose files are in the folder. tantivy has no call for that."""
        self.rest()
        meta, was_empty = self.meta(), not self._index.searcher().num_docs
        meta["segments"] += [segment for part in parts for segment in part.segments]
        (self.folder / META).write_text(json.dumps(meta))
        self._open()
        writer, schema = self._writing(), self._index.schema
        for index, part in list(enumerate(parts))[was_empty:]:
            later = Query.term_set_query(schema, columns.ORIGIN, [p.origin for p in parts[index:]])
            same = Query.term_set_query(schema, ID, part.ids)
            writer.delete_documents_by_query(restricted(same, without=later))
        writer.commit()
        self._index.reload()

    def meta(self) -> dict[str, Any]:
        found: dict[str, Any] = json.loads((self.folder / META).read_bytes())
        return found

    def size(self) -> int:
        total = 0
        for name in files_of(self.meta()["segments"]):
            with suppress(FileNotFoundError):
                total += (self.folder / name).stat().st_size
        return total

    def snapshot(self, folder: Path) -> list[Path]:
        """Link the files of the last commit into a new folder, and list them."""
        folder.mkdir()
        while True:
            names = files_of((meta := self.meta())["segments"])
            try:
                for name in names:
                    with suppress(FileExistsError):
                        os.link(self.folder / name, folder / name)
            except FileNotFoundError:
                if self.meta() == meta:
                    raise
                continue  # A merge has just ended.
            (folder / META).write_text(json.dumps(meta))
            return [folder / name for name in (*names, META)]

    def get(self, document_id: str) -> bytes | None:
        searcher, query = (
            self._index.searcher(),
            Query.term_query(self._index.schema, ID, document_id),
        )
        hits = searcher.search(query, 1, False).hits
        return searcher.doc(hits[0][1]).get_first(columns.SOURCE) if hits else None

    def searching(self, search: Search, whole: Statistics | None, deadline: float) -> Searching:
        return Searching(self._index, self._fields, search, whole, deadline)

    def verify(self, paths: Iterable[Path]) -> None:
        """tantivy writes a checksum into each file, but never checks it."""
        for path in paths:
            with suppress(FileNotFoundError):
                if not _is_whole(path):
                    raise Damaged(f"its local file {path.name} is damaged")

    def close(self) -> None:
        self._writer = None  # This ends any merge.


def files_of(segments: list[dict[str, Any]]) -> list[str]:
    names = []
    for segment in segments:
        stem, deletes = segment["segment_id"].replace("-", ""), segment.get("deletes")
        names += [f"{stem}.{suffix}" for suffix in _SEGMENT_SUFFIXES]
        names += [f"{stem}.{deletes['opstamp']}.del"] if deletes else []
    return names


def _is_whole(path: Path) -> bool:
    with path.open("rb") as file:
        try:
            end = file.seek(-_FOOTER_END.size, os.SEEK_END)
            left = file.seek(end - _FOOTER_END.unpack(file.read())[0])
            expected, checksum = json.loads(file.read(end - left))["crc"], file.seek(0)
        except (OSError, ValueError, KeyError, TypeError):
            return False
        while data := file.read(min(left, limits.MIB)):
            checksum, left = zlib.crc32(data, checksum), left - len(data)
    return bool(checksum == expected)
