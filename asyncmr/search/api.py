"""The bodies of the routes for indexes. Fields may be added, but never changed or removed."""

from datetime import datetime
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct
from msgspec.structs import asdict

from asyncmr.base import limits, paths, stored_values
from asyncmr.base.errors import InvalidRequest
from asyncmr.wire.api import Request

KIND = "index"
ID = "id"
EVERYTHING = "*:*"
FIRST_CURSOR = "*"
MARK_START, MARK_END = "<em>", "</em>"
TYPES = "text", "keyword", "int", "float", "bool", "date"
LANGUAGES = {
    "ar": "arabic",
    "da": "danish",
    "de": "german",
    "el": "greek",
    "en": "english",
    "es": "spanish",
    "fi": "finnish",
    "fr": "french",
    "hu": "hungarian",
    "it": "italian",
    "nl": "dutch",
    "no": "norwegian",
    "pt": "portuguese",
    "ro": "romanian",
    "ru": "russian",
    "sv": "swedish",
    "ta": "tamil",
    "tr": "turkish",
}
UNSTEMMED = "zh", "ja", "ko"  # Every text field handles these.
FieldName = Annotated[str, Meta(min_length=1, max_length=200)]


def checked_name(name: object) -> str:
    return paths.checked_name(KIND, name)


class IndexSettings(Request):
    """`fields` has the type of each field that can be searched."""

    fields: Annotated[dict[FieldName, str], Meta(min_length=1, max_length=limits.INDEX_FIELDS)]
    shards: Annotated[int, Meta(ge=1, le=limits.INDEX_SHARDS)] = 1

    def __post_init__(self) -> None:
        languages = [*LANGUAGES, *UNSTEMMED]
        for name, declared in self.fields.items():
            if declared not in (*TYPES, *(f"text:{code}" for code in languages)):
                raise InvalidRequest(
                    f"the field {name!r:.80} cannot be {declared!r:.80}; choose from "
                    f"{', '.join(TYPES)}, or text:LANGUAGE with one of {', '.join(languages)}"
                )
            if name in ("*", "_score") or (name == ID and declared != "keyword"):
                raise InvalidRequest(f"no field can be declared as {name}: {declared}")


class IndexSummary(Struct):
    name: str
    created: float
    size: int  # Of its files, before replication.
    shards: int


class IndexInfo(IndexSummary):
    fields: dict[str, str]
    documents: int  # That can be found.
    workers: list[str | None]  # Of each shard.


class IndexList(Struct):
    indexes: list[IndexSummary]
    next: str | None = None


class Search(Request):
    """A search, as the SDK and every route pass it on."""

    query: str = EVERYTHING
    syntax: Literal["lucene", "plain"] = "lucene"
    operator: Literal["OR", "AND"] = "OR"
    fields: list[str] | None = None
    tie: Annotated[float, Meta(ge=0, le=1)] = 0.0  # How much a term's other fields add to its best.
    filter: list[str] = []
    sort: list[str] = []
    offset: Annotated[int, Meta(ge=0, le=limits.SEARCH_DEPTH)] = 0
    limit: Annotated[int, Meta(ge=0, le=limits.SEARCH_DEPTH)] = 10
    cursor: str | None = None
    facets: list[str] = []
    facet_limit: Annotated[int, Meta(ge=0)] | None = None
    highlight: list[str] = []
    fragments: Annotated[int, Meta(ge=1, le=1000)] = 3
    fragment_size: Annotated[int, Meta(ge=0, le=limits.DOCUMENT_BYTES)] = 150
    timeout: Annotated[float, Meta(gt=0, le=limits.SEARCH_S)] = 10

    def __post_init__(self) -> None:
        if self.cursor is not None and self.offset:
            raise InvalidRequest("give a cursor or an offset, not both")
        if self.offset + self.limit > limits.SEARCH_DEPTH:
            raise InvalidRequest(
                f"offset and limit may add up to {limits.SEARCH_DEPTH:,}; go on with a cursor"
            )


class Hit(Struct):
    id: str
    score: float
    fields: dict[str, Any]
    highlights: dict[str, list[str]]  # HTML, in which <em> marks the matches.


class Found(Struct):
    total: int
    hits: list[Hit]
    facets: dict[str, dict[Any, int]]  # The most frequent values first.
    next: str | None = (
        None  # If a cursor was given, that of the next page. None if there is no hit.
    )


class Added(Struct):
    count: int


class Document(Struct):
    id: str
    fields: dict[str, Any]


def facet_text(value: Any) -> str:
    """The keys of a JSON object are text."""
    if isinstance(value, datetime):
        return value.isoformat().replace("+00:00", "Z")
    return value if isinstance(value, str) else stored_values.to_json(value).decode()


def as_json_object(found: Found) -> dict[str, Any]:
    facets = {
        name: {facet_text(v): n for v, n in counts.items()} for name, counts in found.facets.items()
    }
    return asdict(found) | {"hits": list(map(asdict, found.hits)), "facets": facets}
