"""How a document is laid out in tantivy's fields. Stored indexes depend on it."""

from typing import Any

import tantivy
from tantivy import FieldType

from asyncmr.base import stored_values
from asyncmr.search import analysis
from asyncmr.search.fields import Field, Fields

SOURCE = "source"  # The packed fields, from which all the rest can be made again.
HAS = "has"  # The columns of its text fields that have a value, and `ANY`.
ANY = "*"
ORIGIN = "origin"  # For a job's documents, the part that they came in.


def number_type(field: Field) -> FieldType:
    return FieldType.Float if field.type == "float" else FieldType.Integer


def schema_of(fields: Fields) -> tantivy.Schema:
    builder = tantivy.SchemaBuilder()
    whole: dict[str, Any] = {"tokenizer_name": "raw", "index_option": "basic"}
    builder.add_bytes_field(SOURCE, stored=True)
    builder.add_text_field(HAS, **whole).add_text_field(ORIGIN, **whole)
    for field in fields.by_name.values():
        if field.type == "text":
            builder.add_text_field(field.column, tokenizer_name=f"text-{field.language}")
        elif field.type == "keyword":
            builder.add_text_field(
                field.column, field is fields.id, field is not fields.id, **whole
            )
            builder.add_text_field(field.sort_column, fast=True, **whole)
        else:
            add = builder.add_float_field if field.type == "float" else builder.add_integer_field
            add(field.column, indexed=True, fast=True)
            add(field.sort_column, fast=True)
    return builder.build()


def register_analyzers(index: tantivy.Index, fields: Fields) -> None:
    for field in fields.texts:
        index.register_tokenizer(f"text-{field.language}", analysis.analyzer(field.language))


def sortable(text: str) -> str:
    """A range of text can be given only in tantivy's own query syntax, which has no quoting."""
    return "x" + text.encode().hex()


def from_sortable(spelled: str) -> str:
    return bytes.fromhex(spelled[1:]).decode()


def document_of(fields: Fields, document_id: str, source: bytes, origin: str) -> tantivy.Document:
    document = tantivy.Document()
    add_text = document.add_text
    document.add_bytes(SOURCE, source)
    add_text(HAS, ANY)
    if origin:
        add_text(ORIGIN, origin)
    own = fields.indexed_values(stored_values.unpack(source))
    for field, values in (fields.id, [document_id]), *own:
        if field.type == "text":
            add_text(HAS, field.column)
            for number, text in enumerate(values):
                gap = analysis.BETWEEN_VALUES if number else ""
                add_text(field.column, gap + analysis.prepared(text, field.language))
            continue
        is_text = field.type == "keyword"
        add: Any = (
            add_text
            if is_text
            else document.add_float
            if field.type == "float"
            else document.add_integer
        )
        add(field.sort_column, sortable(values[0]) if is_text else values[0])
        for value in dict.fromkeys(values):  # A facet would count a repeated value twice.
            add(field.column, value)
    return document
