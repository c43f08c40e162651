"""Checks and packs what users give as documents, and finds the shard of each."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from uuid import UUID

import xxhash

from asyncmr.base import limits, python_values, stored_values
from asyncmr.base.errors import InvalidRequest, TooLarge
from asyncmr.search.api import ID
from asyncmr.search.fields import Fields

Change = tuple[str, bytes | None]  # An id and its packed fields. None deletes the document.
_BATCH_BYTES = 2 * limits.MIB


def checked_id(given: Any) -> str:
    """An integer or a UUID stands for its text."""
    given = given if type(given) is str else python_values.scalar(given)
    text = str(given) if type(given) in (int, UUID) else given
    if not (isinstance(text, str) and text and text.encode(errors="ignore").decode() == text):
        raise InvalidRequest(f"a document's id is non-empty text or an integer, not {given!r:.80}")
    if len(text.encode()) > limits.KEYWORD_BYTES:
        raise TooLarge(f"the id {text!r:.80} is past the limit of {limits.KEYWORD_BYTES:,} bytes")
    return str(text)


def shard_of(document_id: str, shards: int) -> int:
    """This must never change."""
    return xxhash.xxh3_64_intdigest(document_id.encode()) % shards


def packed(given_id: Any, fields: Any) -> Change:
    document_id = checked_id(given_id)
    try:
        if type(fields) is not dict:
            fields = (
                dict(fields)
                if isinstance(fields, Mapping)
                else python_values.contents_of(fields) or fields
            )
        if not (isinstance(fields, dict) and all(isinstance(name, str) for name in fields)):
            raise InvalidRequest(f"it must be a dict of named fields, not {fields!r:.80}")
        if len(source := stored_values.pack(fields)) > limits.DOCUMENT_BYTES:
            raise TooLarge(f"it is past the limit of {limits.DOCUMENT_BYTES:,} bytes")
    except InvalidRequest as error:
        raise type(error)(f"document {document_id!r:.80}: {error}") from None
    return document_id, source


def with_own_id(document: Any) -> Change:
    """Pack a document that has its id among its fields, as one in JSON does."""
    if not (isinstance(document, dict) and ID in document):
        raise InvalidRequest(f'a document is an object with an "id", not {document!r:.80}')
    return packed(document[ID], {name: value for name, value in document.items() if name != ID})


def of_line(line: bytes) -> list[Change]:
    """Return the document on a line of JSON Lines, or none if the line is blank."""
    return [with_own_id(stored_values.from_json(line, "it"))] if line.strip() else []


def check(fields: Fields, change: Change) -> None:
    """Raise unless it can be indexed. Nothing that cannot may ever reach a shard's log."""
    document_id, source = change
    try:
        if source is not None:
            fields.indexed_values(stored_values.unpack(source))
    except InvalidRequest as error:
        raise InvalidRequest(f"document {document_id!r:.80}: {error}") from None


def size_of(change: Change) -> int:
    return len(change[0]) + len(change[1] or b"")


def batches(changes: Iterable[Change]) -> Iterator[list[Change]]:
    batch, size = [], 0
    for change in changes:
        batch.append(change)
        if (size := size + size_of(change)) >= _BATCH_BYTES or len(batch) >= limits.BATCH_ROWS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
