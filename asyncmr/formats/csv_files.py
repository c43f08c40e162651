"""The CSV and TSV formats."""

import codecs
import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, dropwhile, islice
from typing import IO, Any, ClassVar

from asyncmr import kernel
from asyncmr.base import limits, python_values
from asyncmr.base.errors import BadInput, InvalidRequest
from asyncmr.formats import lines
from asyncmr.formats.base import Format, Pair, Part, Source
from asyncmr.formats.json_lines import to_json
from asyncmr.formats.rows import as_row
from asyncmr.wire.tasks import Splitting

Line = tuple[int, str, int | None]  # Its offset, its text, and the offset of any undecodable byte.
Row = tuple[int, list[str], str | None]  # Its offset, its cells, and what is wrong with it.
Chunks = Iterator[tuple[int, bytes]]  # Each with its offset.
_DELIMITERS = ",;\t|"
_SNIFFED_LINES = 30
_COARSELY_SCANNED_BYTES = 8 * limits.MIB
_NEVER_CLOSED = "a quote is never closed"
_UNQUOTED_HINT = "; if quotes are ordinary characters there, use {}(quoted=False)"
_SPARK_HINT = (
    '; if \\" stands for a quote there, as Spark writes it, use the format spark-csv or '
    "Csv(backslash_escapes=True)"
)
_MISPLACED_QUOTE = "a quote closes in the middle of a cell"
_ESCAPE_OR_QUOTE = re.compile(r'\\[\\"]|"')
_FORMULA_STARTS = "=", "+", "-", "@", "\t", "\r"


@dataclass(kw_only=True)
class Csv(Format):
    """Reads rows as (byte offset, {column: text}). Writes a header, then a row for each pair.

    `columns` names the columns of an input that has no header, or orders those of an output.
    A `delimiter` that ends in a space, such as ", ", drops the spaces before each cell of an input.
    """

    delimiter: str | None = None
    skip_rows: int = 0
    columns: Sequence[str] | None = None
    quoted: bool = True
    backslash_escapes: bool = False
    escape_formulas: bool = False
    _is_strict: ClassVar[bool] = False
    splitting = "scan"

    def _finest_splitting(self, encoding: str) -> Splitting:
        if not re.fullmatch('[^"\r\n] ?', self.delimiter or ","):
            raise InvalidRequest(f"a table's delimiter is one character, not {self.delimiter!r}")
        return "scan" if lines.is_bytewise(encoding) else "never"

    def record_starts(self, source: Source) -> Iterator[int]:
        """In a large file, one row of each chunk is enough, and is found many times sooner."""
        _, delimiter, rows = self._layout(source, lines.decoded_lines(source))
        if (first := next(rows, None)) is None:
            return iter(())
        position, size = source.file.tell(), source.file.seek(0, io.SEEK_END)
        source.file.seek(position)
        if size < _COARSELY_SCANNED_BYTES or not self._is_standard(source, delimiter):
            return (offset for offset, _, _ in chain([first], rows))
        chunks = lines.line_chunks(replace(source, start=first[0], end=size))
        return (offset for offset, _ in self._whole_rows(source, chunks, delimiter))

    def _is_standard(self, source: Source, delimiter: str) -> bool:
        """Whether `_whole_rows` can find the ends of rows from their bytes."""
        is_one_byte = len(delimiter.encode()) == 1
        # In encodings such as Shift JIS, bytes from @ on may be the second half of a character.
        is_unique = delimiter < "@" or lines.line_codec(source.encoding) == "utf-8"
        is_bytewise = lines.is_bytewise(source.encoding)
        return is_one_byte and is_unique and is_bytewise and not self.backslash_escapes

    def _whole_rows(self, source: Source, chunks: Chunks, delimiter: str) -> Chunks:
        """Regroups chunks of lines so that none ends inside a quoted cell."""
        rest, start = b"", 0
        for offset, chunk in chunks:
            start, chunk = offset - len(rest), rest + chunk
            cut = kernel.whole_csv_rows(chunk, ord(delimiter)) if self.quoted else len(chunk)
            if cut:
                yield start, chunk[:cut]
            start, rest = start + cut, chunk[cut:]
            if len(rest) > limits.RECORD_BYTES:
                raise lines.too_long(source.path, start)
        if rest:
            yield start, rest

    def read(self, source: Source) -> Iterator[Pair]:
        yield from self._records(source, *self._table(source))

    def _records(self, source: Source, header: list[str], rows: Iterable[Row]) -> Iterator[Pair]:
        width = len(header)
        for offset, cells, problem in rows:
            if width > 1 and len(cells) == 1 and not cells[0].strip():
                continue
            if not problem and len(cells) != width and (len(cells) < width or any(cells[width:])):
                problem = (
                    f"a row has {len(cells)} cells, but there are {width} columns; "
                    "if the header is wrong, set the option delimiter or skip_rows"
                ) + _SPARK_HINT * any(cell.endswith("\\") for cell in cells)
            if problem and not cells:  # Skipping it could lose any number of rows.
                hint = _UNQUOTED_HINT.format(type(self).__name__)
                what, _, cause = problem.partition(";")
                advice = f";{cause}" if cause else hint
                raise BadInput(f"{source.path}: {what} in the row at byte {offset:,}{advice}")
            if problem:
                source.reject(offset, problem, cells)
            else:
                yield offset, dict(zip(header, cells, strict=False))

    def _table(self, source: Source) -> tuple[list[str], Iterator[Row]]:
        """Returns the column names, and the rows in the source's range.

        The header and the delimiter always come from the top of the file, whichever range is read.
        """
        top = lines.decoded_lines(replace(source, start=0, end=None))
        header, delimiter, rows = self._layout(source, top)
        if source.end is None or (first := next(rows, None)) is None:
            return header, rows
        own = replace(source, start=max(source.start, first[0]))
        return header, self._rows(source, lines.decoded_lines(own), delimiter)

    def _layout(self, source: Source, top: Iterator[Line]) -> tuple[list[str], str, Iterator[Row]]:
        """Takes a file's lines, and returns its column names, its delimiter and its other rows."""
        skipped = sum(1 for _ in islice(top, self.skip_rows))
        head = list(islice(top, _SNIFFED_LINES))
        if 0 < skipped < self.skip_rows:
            raise BadInput(f"{source.path} has fewer lines than skip_rows ({self.skip_rows:,})")
        delimiter = self.delimiter
        if head and (
            declared := re.fullmatch(r"sep=(.)[\r\n]*", head[0][1])
        ):  # Excel's convention.
            delimiter, head = delimiter or declared[1], head[1:]
        delimiter = delimiter or self._sniff(source, head)
        rows = self._rows(source, chain(head, top), delimiter)
        first_rows = list(islice(rows if self.columns else dropwhile(_has_no_text, rows), 2))
        header = list(self.columns) if self.columns else self._header(source, first_rows)
        if not self.columns and (doubt := self._doubt(source, header, head, delimiter)):
            source._warn(f"{source.path} {doubt}")
        return header, delimiter, chain(first_rows[0 if self.columns else 1 :], rows)

    def _rows(self, source: Source, found: Iterable[Line], delimiter: str) -> Iterator[Row]:
        """Parses lines into rows. A row with no text is skipped, unless it contains quotes."""
        start, problem, dialect = 0, None, self._dialect(delimiter)
        taken: list[str] = []  # The lines of the row that is being read.

        def texts() -> Iterator[str]:
            nonlocal start, problem
            for offset, text, bad_at in found:
                start = start if taken else offset
                if bad_at is not None:
                    problem = lines.undecodable(source, bad_at)
                if self.backslash_escapes:
                    text = _with_doubled_quotes(text, is_in_quotes=bool(taken))
                taken.append(text)
                yield text
            problem = _NEVER_CLOSED

        csv.field_size_limit(limits.RECORD_BYTES)
        try:
            for cells in csv.reader(texts(), **dialect):
                raw = "".join(taken)
                if '\\"' in raw and not self.backslash_escapes:
                    # Parse again strictly: a lenient parse would silently garble this cell.
                    list(csv.reader(taken, **self._dialect(delimiter, is_strict=True)))
                if problem == _NEVER_CLOSED and len(taken) > 1:
                    yield start, [], problem
                elif (any(cells) and (len(cells) > 1 or cells[0].strip())) or '"' in raw:
                    yield start, cells, problem
                problem = None
                taken.clear()
        except csv.Error as error:
            if "field limit" in str(error):
                raise lines.too_long(source.path, start) from None
            is_escaped = '\\"' in "".join(taken) and not self.backslash_escapes
            yield start, [], (problem or _MISPLACED_QUOTE) + _SPARK_HINT * is_escaped

    def _dialect(self, delimiter: str, is_strict: bool = False) -> dict[str, Any]:
        plain = {} if self.quoted else {"quoting": csv.QUOTE_NONE, "quotechar": None}
        spaced = {"delimiter": delimiter[0], "skipinitialspace": len(delimiter) > 1}
        return {"strict": is_strict or self._is_strict, **spaced, **plain}

    def _tables(self, source: Source, head: list[Line]) -> dict[str, list[list[str]]]:
        """Parses the first rows once with each of the usual delimiters."""
        return {
            each: [row[1] for row in self._rows(source, head, each) if any(row[1]) and not row[2]]
            or [[""]]
            for each in _DELIMITERS
        }

    def _doubt(self, source: Source, header: list[str], head: list[Line], delimiter: str) -> str:
        """Returns a warning if the delimiter looks wrong for this file, and otherwise ""."""
        if len(delimiter) == 1 and (spaced := [name for name in header[1:] if name[:1] == " "]):
            return (
                f"has a space after {delimiter!r}, so it has columns like {spaced[0]!r}; "
                f"to drop those spaces, set the option delimiter to {delimiter + ' '!r}"
            )
        for other, rows in self._tables(source, head).items() if len(header) == 1 else ():
            if other != delimiter[0] and min(map(len, rows)) > 1:
                return (
                    f"is read as one column, since it has no {delimiter[0]!r}; "
                    f"if {other!r} separates its cells, set the option delimiter to that"
                )
        return ""

    def _sniff(self, source: Source, head: list[Line]) -> str:
        """Detects the delimiter, as the one that gives the first rows equal numbers of cells."""
        tables = self._tables(source, head)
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
                raise _title_error(
                    source, f", or if {each!r} separates nothing, set delimiter to ','"
                )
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
            raise _title_error(source)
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
        header, write_rows = self._encoded(*self._cells_of(pairs))
        file.write(header)
        write_rows(file)

    def _needs_rows(self) -> bool:
        return not self.columns

    def _part(self, pairs: Iterator[Pair]) -> Part:
        if type(self).write is not Csv.write:  # A subclass may lay its file out in any way.
            return super()._part(pairs)
        names, rows = self._cells_of(pairs)
        self._written_schema = json.dumps(names).encode()
        return self._encoded(names, rows)

    def _cells_of(self, pairs: Iterator[Pair]) -> tuple[list[str], Iterator[list[str]]]:
        """Converts pairs to a header and rows of cells."""
        rows = (as_row(key, value) for key, value in pairs)
        first = [] if self.columns else list(islice(rows, 1))
        header = dict.fromkeys(self.columns or chain(*first))

        def cells(row: dict[Any, Any]) -> list[str]:
            if not row.keys() <= header.keys():
                raise ValueError(
                    f"a row has the columns {list(row)}, but the header has {list(header)}; "
                    "list them all with Csv(columns=[...])"
                )
            return [self._cell(row.get(name)) for name in header]

        return list(map(self._cell, header)), map(cells, chain(first, rows))

    def _encoded(self, names: list[str], rows: Iterable[list[str]]) -> Part:
        def write_rows(file: IO[bytes], rows: Iterable[list[str]] = rows) -> None:
            text = codecs.getwriter("utf-8")(file, "surrogateescape")
            writer = quoting = csv.writer(text, **self._output_dialect())
            if self.quoted:  # Without quotes, a row with no text would be read as no row.
                quoting = csv.writer(text, **self._output_dialect(), quoting=csv.QUOTE_ALL)
            for cells in rows:
                (writer if any(map(str.strip, cells)) else quoting).writerow(cells)

        write_rows(header := io.BytesIO(), [names] if names else [])
        return header.getvalue(), write_rows

    def _output_dialect(self) -> dict[str, Any]:
        if self.backslash_escapes:
            raise InvalidRequest("backslash_escapes is only for input; write the format csv")
        return self._dialect((self.delimiter or ",")[0])

    def _unify(self, schemas: list[bytes]) -> bytes:
        return json.dumps(list(dict.fromkeys(chain(*map(json.loads, schemas))))).encode()

    def _fit(self, schemas: list[bytes], earlier: Source) -> bytes:
        super()._fit(schemas, earlier)
        if not schemas:  # A subclass has laid its files out in its own way.
            return b""
        text = io.TextIOWrapper(earlier.file, "utf-8", "surrogateescape", newline="")
        try:
            kept = next(csv.reader(text, **self._output_dialect()), [])
        except csv.Error:
            raise ValueError("that is not CSV") from None
        if set(own := json.loads(self._unify(schemas))) != set(kept):
            raise ValueError(f"they have the columns {own}, and that has {kept!r:.400}")
        return json.dumps(kept).encode()

    def _conform(self, source: Source, schema: bytes) -> Part:
        csv.field_size_limit(limits.RECORD_BYTES)
        text = io.TextIOWrapper(source.file, "utf-8", "surrogateescape", newline="")
        names, rows = json.loads(schema), csv.DictReader(text, **self._output_dialect())
        return self._encoded(names, ([row.get(name, "") for name in names] for row in rows))

    def _cell(self, value: Any) -> str:
        if isinstance(value, bytes):
            value = value.decode(errors="surrogateescape")
        if isinstance(value, str):
            return (
                "'" + value if self.escape_formulas and value.startswith(_FORMULA_STARTS) else value
            )
        if value is None or type(value) in (int, float):
            return "" if value is None else str(value)
        is_nested = isinstance(value, list | tuple | dict | set)
        if is_nested or python_values.contents_of(value) is not None:
            return to_json(value).decode()
        return python_values.as_text(value)


@dataclass(kw_only=True)
class SparkCsv(Csv):
    """`Csv` as Spark writes it."""

    backslash_escapes: bool = True


@dataclass(kw_only=True)
class Tsv(Csv):
    """`Csv` with tabs as the delimiter."""

    delimiter: str | None = "\t"
    _is_strict = True  # Many such files have no quoting, and a stray quote would swallow rows.


def _has_no_text(row: Row) -> bool:
    _, cells, problem = row
    return not (problem or any(cells))


def _with_doubled_quotes(line: str, is_in_quotes: bool) -> str:
    """Converts backslash escapes to standard CSV. A backslash outside quotes is left alone."""

    def standard(found: re.Match[str]) -> str:
        nonlocal is_in_quotes
        is_in_quotes ^= found[0] == '"'
        return {'\\"': '""', "\\\\": "\\"}.get(found[0], '"') if is_in_quotes else found[0]

    return _ESCAPE_OR_QUOTE.sub(standard, line)


def _title_error(source: Source, or_else: str = "") -> BadInput:
    return BadInput(
        f"{source.path} seems to have a title above its header, since its first row has one cell "
        f"and the next has more; leave it out with the option skip_rows{or_else}"
    )
