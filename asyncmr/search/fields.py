"""The fields of an index, and how a value of each type is indexed."""

import math
import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

from asyncmr.base import limits
from asyncmr.base.errors import InvalidRequest
from asyncmr.search.api import ID, LANGUAGES, IndexSettings

_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
_TRUTH = {"true": True, "false": False}
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?", re.ASCII)
_EXPECTED = {
    "text": "text",
    "keyword": f"text of up to {limits.KEYWORD_BYTES:,} bytes",
    "int": "a whole number of up to 64 bits",
    "float": "a finite number",
    "bool": "true or false",
    "date": "a date or a time, such as 2024-01-02T03:04:05Z",
}


@dataclass(frozen=True)
class Field:
    name: str
    type: str
    language: str | None
    column: str  # Its name in tantivy, which takes fewer names than we do.

    @property
    def sort_column(self) -> str:
        """It holds only the first value, since a document must have one place in an order."""
        return f"{self.column}_first"

    def indexed(self, value: Any) -> Any:
        """Return text, an int or a float. A bool is 0 or 1, and a date is in microseconds."""
        kind = type(value)
        try:
            match self.type:
                case "text" if kind is str:
                    return value if value.isascii() else value.encode(errors="replace").decode()
                case "keyword" if kind is str or kind is UUID:
                    if len((text := str(value)).encode()) <= limits.KEYWORD_BYTES:
                        return text
                # A column of integers that has gaps is one of floats in pandas.
                case "int" if kind in (int, float, Decimal) and value == int(value):
                    if -(1 << 63) <= value < 1 << 63:
                        return int(value)
                case "float" if kind in (int, float, Decimal) and math.isfinite(value):
                    return float(value) + 0.0  # Or -0.0 would be a value of its own.
                case "bool" if kind is bool:
                    return int(value)
                case "date" if isinstance(value, str | date):
                    return _microseconds(value)
        except (ValueError, ArithmeticError):
            pass
        raise InvalidRequest(f"{self.name} takes {_EXPECTED[self.type]}, not {value!r:.80}")

    def parsed(self, text: str) -> Any:
        """The value that a query or a CSV cell spells. What spells none stays, to be refused."""
        if self.type == "bool":
            return _TRUTH.get(text.strip().lower(), text)
        if self.type in ("int", "float") and _NUMBER.fullmatch(text.strip()):
            number = Decimal(text)
            return int(number) if self.type == "int" and number == int(number) else float(number)
        return text

    def shown(self, indexed: Any) -> Any:
        """The reverse of `indexed`."""
        if self.type == "date":
            return _EPOCH + indexed * _MICROSECOND
        return {"bool": bool, "float": float, "int": int}.get(self.type, str)(indexed)


def _microseconds(value: str | date) -> int:
    """A time without a zone is in UTC."""
    if isinstance(value, str):
        value = datetime.fromisoformat(value)
    moment = value if isinstance(value, datetime) else datetime(value.year, value.month, value.day)
    return (moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC) - _EPOCH) // _MICROSECOND


class Fields:
    def __init__(self, settings: IndexSettings) -> None:
        self.id = Field(ID, "keyword", None, ID)
        self.declared = []
        for number, (name, declared) in enumerate(settings.fields.items()):
            kind, _, code = declared.partition(":")
            self.declared += [Field(name, kind, LANGUAGES.get(code), f"f{number}")] * (name != ID)
        self.by_name = {field.name: field for field in (self.id, *self.declared)}
        self.texts = [field for field in self.declared if field.type == "text"]
        self._by_folded_name = {field.name.strip().lower(): field for field in self.declared}

    def alike(self, name: str) -> Field | None:
        """The field whose name differs at most in letter case, and in the space around it."""
        return self._by_folded_name.get(name.strip().lower())

    def get(self, name: str) -> Field:
        if field := self.by_name.get(name):
            return field
        raise InvalidRequest(
            f"there is no field {name!r:.80}; there are: {', '.join(self.by_name)}"
        )

    def indexed_values(self, document: dict[str, Any]) -> list[tuple[Field, list[Any]]]:
        """Return the fields that have any value. None and NaN are none."""
        found = []
        for field in self.declared:
            if (given := document.get(field.name)) is not None:
                items = given if isinstance(given, list | tuple) else (given,)
                if values := [field.indexed(v) for v in items if v is not None and v == v]:
                    found.append((field, values))
        return found
