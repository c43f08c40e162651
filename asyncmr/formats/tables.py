"""CSV and TSV."""

import codecs
import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import IO, Any, ClassVar

from asyncmr import limits
from asyncmr.errors import BadInput, InvalidRequest
from asyncmr.formats import lines
from asyncmr.formats.base import Format, Pair, Source
from asyncmr.formats.json_lines import to_json
from asyncmr.formats.rows import as_row
from asyncmr.tasks import Splitting

Line = tuple[int, str, int | None]
Row = tuple[int, list[str], str | None]  # Its offset, its cells, and what is wrong with it.
_DELIMITERS = ",;\t|"
_SNIFFED_LINES = 30
_NEVER_CLOSED = "a quote is never closed"
_IF_PLAIN = "; if quotes are ordinary characters there, use {}(quoted=False)"
_FORMULA_STARTS = "=", "+", "-", "@", "\t", "\r"


@dataclass(kw_only=True)
class Csv(Format):
    """In: (byte offset, {column: text}). Out: a header, then a row for each pair.

    `columns` names the columns of an input that has no header, or orders those of an output.
    """

    delimiter: str | None = None
    skip_rows: int = 0
    columns: Sequence[str] | None = None
    quoted: bool = True
    escape_formulas: bool = False
    _is_strict: ClassVar[bool] = False
    splitting = "scan"

    def _finest_splitting(self, encoding: str) -> Splitting:
        if len(self.delimiter or ",") != 1 or self.delimiter in ('"', "\r", "\n"):
            raise InvalidRequest(f"a table's delimiter is one character, not {self.delimiter!r}")
        return "scan" if lines.is_bytewise(encoding) else "never"

    def record_starts(self, source: Source) -> Iterator[int]:
        return (offset for offset, _, _ in self._table(source)[1])

    def read(self, source: Source) -> Iterator[Pair]:
        header, rows = self._table(source)
        width = len(header)
        for offset, cells, problem in rows:
            if not problem and len(cells) != width and (len(cells) < width or any(cells[width:])):
                problem = (
                    f"a row has {len(cells)} cells, but there are {width} columns; "
                    "if the header is wrong, set the option delimiter or skip_rows"
                )
            if problem and not cells:  # Nobody can tell how many rows it would cost.
                hint = _IF_PLAIN.format(type(self).__name__)
                raise BadInput(f"{source.path}: {problem} in the row at byte {offset:,}{hint}")
            if problem:
                source.reject(offset, problem, cells)
            else:
                yield offset, dict(zip(header, cells, strict=False))

    def _table(self, source: Source) -> tuple[list[str], Iterator[Row]]:
        """The header and the delimiter come from the top of the file, whichever part is read."""
        top = lines.decoded_lines(replace(source, start=0, end=None))
        skipped = sum(1 for _ in islice(top, self.skip_rows))
        head = list(islice(top, _SNIFFED_LINES))
        if 0 < skipped < self.skip_rows:
            raise BadInput(f"{source.path} has fewer lines than skip_rows ({self.skip_rows:,})")
        delimiter = self.delimiter
        if head and (declared := re.fullmatch(r"sep=(.)[\r\n]*", head[0][1])):  # As Excel has it.
            delimiter, head = delimiter or declared[1], head[1:]
        delimiter = delimiter or self._sniff(source, head)
        rows = self._rows(source, chain(head, top), delimiter)
        first_rows = list(islice(rows, 2))
        header = list(self.columns) if self.columns else self._header(source, first_rows)
        first_rows = first_rows[0 if self.columns else 1 :]
        if source.end is None or not first_rows:
            return header, chain(first_rows, rows)
        own = replace(source, start=max(source.start, first_rows[0][0]))
        return header, self._rows(source, lines.decoded_lines(own), delimiter)

    def _rows(self, source: Source, found: Iterable[Line], delimiter: str) -> Iterator[Row]:
        start: int | None = None
        problem: str | None = None
        last = 0

        def texts() -> Iterator[str]:
            nonlocal start, last, problem
            for last, text, bad_at in found:
                start = last if start is None else start
                if bad_at is not None:
                    problem = lines.undecodable(source, bad_at)
                yield text
            problem = _NEVER_CLOSED

        csv.field_size_limit(limits.RECORD_BYTES)
        try:
            for cells in csv.reader(texts(), **self._dialect(delimiter)):
                if problem == _NEVER_CLOSED and last != start:
                    yield start or 0, [], problem
                elif any(cells) and (len(cells) > 1 or cells[0].strip()):
                    yield start or 0, cells, problem
                start = problem = None
        except csv.Error as error:
            if "field limit" in str(error):
                raise lines.too_long(source.path, start or 0) from None
            yield start or 0, [], problem or "a quote closes in the middle of a cell"

    def _dialect(self, delimiter: str) -> dict[str, Any]:
        plain = {} if self.quoted else {"quoting": csv.QUOTE_NONE, "quotechar": None}
        return {"delimiter": delimiter, "strict": self._is_strict, **plain}

    def _sniff(self, source: Source, head: list[Line]) -> str:
        """The delimiter that gives the first rows the same number of cells."""
        tables = {
            each: [cells for _, cells, bad in self._rows(source, head, each) if not bad] or [[""]]
            for each in _DELIMITERS
        }
        widths = {each: list(map(len, rows)) for each, rows in tables.items()}
        in_header = [each for each in _DELIMITERS if widths[each][0] > 1]
        even = [each for each in in_header if len(set(widths[each])) == 1] or in_header
        even = [each for each in even if '"' not in "".join(tables[each][0])] or even
        even = [each for each in even if widths[each][0] == len(self.columns or ())] or even
        if len(even) > 1:
            raise BadInput(
                f"{source.path} may be separated by {even[0]!r} or by {even[1]!r}; "
                "name one with the option delimiter"
            )
        for each in [] if even else _DELIMITERS[1:]:
            if len(below := widths[each][1:]) > 1 and len(set(below)) == 1 and below[0] > 1:
                raise _title(source, f", or if {each!r} separates nothing, set delimiter to ','")
        return even[0] if even else ","

    def _header(self, source: Source, first_rows: list[Row]) -> list[str]:
        if not first_rows:
            return []
        _, names, problem = first_rows[0]
        if problem:
            raise BadInput(f"{source.path}: in the header, {problem}")
        names = list(names)
        while not names[-1]:
            names.pop()
        if len(names) == 1 and any(first_rows[-1][1][1:]):
            raise _title(source)
        if names.count("") > 1:
            names = [name or f"column_{number}" for number, name in enumerate(names, 1)]
        if len(set(names)) < len(names):
            twice = next(name for index, name in enumerate(names) if name in names[:index])
            raise BadInput(
                f"{source.path} has two columns named {twice!r}; if that row is not the header, "
                "set the option skip_rows, or name the columns with Csv(columns=[...])"
            )
        return names

    def write(self, file: IO[bytes], pairs: Iterator[Pair]) -> None:
        text = codecs.getwriter("utf-8")(file, "surrogateescape")
        writer = csv.writer(text, **self._dialect(self.delimiter or ","))
        header = dict.fromkeys(self.columns or ())
        if header:
            writer.writerow(map(self._cell, header))
        for key, value in pairs:
            row = as_row(key, value)
            if not header:
                writer.writerow(map(self._cell, header := dict.fromkeys(row)))
            if not row.keys() <= header.keys():
                raise ValueError(
                    f"a row has the columns {list(row)}, but the header has {list(header)}; "
                    "list them all with Csv(columns=[...])"
                )
            writer.writerow([self._cell(row.get(name)) for name in header])

    def _cell(self, value: Any) -> Any:
        if isinstance(value, bytes):
            value = value.decode(errors="surrogateescape")
        if isinstance(value, str):
            return (
                "'" + value if self.escape_formulas and value.startswith(_FORMULA_STARTS) else value
            )
        return to_json(value).decode() if isinstance(value, list | tuple | dict | set) else value


@dataclass(kw_only=True)
class Tsv(Csv):
    """`Csv` with tabs."""

    delimiter: str | None = "\t"
    _is_strict = True  # Many such files have no quoting, and a stray quote would swallow rows.


def _title(source: Source, or_else: str = "") -> BadInput:
    return BadInput(
        f"{source.path} seems to have a title above its header, since its first row has one cell "
        f"and the next has more; leave it out with the option skip_rows{or_else}"
    )
