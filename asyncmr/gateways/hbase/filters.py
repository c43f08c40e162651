"""HBase's filters. Each is given a scan's rows in turn, and may keep state between them."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import takewhile

from asyncmr.gateways.hbase.reads import Cell, Row, newest

Test = Callable[[bytes], bool]
Span = tuple[bytes, bytes | None]
EVERYWHERE: Span = b"", None


def overlap(*spans: Span) -> Span:
    highs = (high for _, high in spans if high is not None)
    return max(low for low, _ in spans), min(highs, default=None)


class Filter:
    def select(self, row: Row, cells: list[Cell]) -> list[Cell] | None:
        """Return those of `cells` that pass, or None if the row as a whole does not.

        `cells` are what earlier filters have left of the row.
        """
        return cells

    def is_done(self) -> bool:
        """Whether no later row can pass."""
        return False

    def span(self) -> Span:
        """The keys that a scan must read."""
        return EVERYWHERE

    def has_while(self) -> bool:
        return False


@dataclass
class ByKey(Filter):
    test: Test
    within: Span = EVERYWHERE

    def select(self, row: Row, cells: list[Cell]) -> list[Cell] | None:
        return cells if self.test(row[0]) else None

    def span(self) -> Span:
        return self.within


@dataclass
class ByCell(Filter):
    test: Callable[[Cell], bool]

    def select(self, row: Row, cells: list[Cell]) -> list[Cell]:
        return list(filter(self.test, cells))


@dataclass
class ByPosition(Filter):
    columns: slice

    def select(self, row: Row, cells: list[Cell]) -> list[Cell]:
        return newest(cells)[self.columns]


@dataclass
class ByColumnValue(Filter):
    column: tuple[bytes, bytes]
    test: Test
    is_required: bool
    is_newest_only: bool
    is_excluded: bool

    def select(self, row: Row, cells: list[Cell]) -> list[Cell] | None:
        values = [cell.value for cell in row[1] if cell[:2] == self.column]
        tested = values[:1] if self.is_newest_only else values
        if not (any(map(self.test, tested)) if tested else not self.is_required):
            return None
        return [cell for cell in cells if cell[:2] != self.column] if self.is_excluded else cells


@dataclass
class KeyOnly(Filter):
    sends_length: bool

    def select(self, row: Row, cells: list[Cell]) -> list[Cell]:
        return [
            cell._replace(replacement=len(cell.value).to_bytes(4) if self.sends_length else b"")
            for cell in cells
        ]


@dataclass
class Page(Filter):
    rows_left: int

    def select(self, row: Row, cells: list[Cell]) -> list[Cell] | None:
        if self.is_done():
            return None
        self.rows_left -= bool(cells)
        return cells

    def is_done(self) -> bool:
        return self.rows_left == 0


class _Combination(Filter):
    def __init__(self, *parts: Filter) -> None:
        self.parts = parts

    def is_done(self) -> bool:
        return any(part.is_done() for part in self.parts)

    def has_while(self) -> bool:
        return any(part.has_while() for part in self.parts)


class And(_Combination):
    def __init__(self, *parts: Filter) -> None:
        flat = (one for part in parts for one in (part.parts if isinstance(part, And) else [part]))
        # A page counts only the rows that pass all the others.
        super().__init__(*sorted(flat, key=lambda part: isinstance(part, Page)))

    def select(self, row: Row, cells: list[Cell]) -> list[Cell] | None:
        is_refused = False
        for part in self.parts:  # A WHILE must see even the keys that another part refuses.
            passed = part.select(row, cells)
            is_refused, cells = is_refused or passed is None, passed or []
        return None if is_refused else cells

    def span(self) -> Span:
        return EVERYWHERE if self.has_while() else overlap(*(part.span() for part in self.parts))


class Or(_Combination):
    def select(self, row: Row, cells: list[Cell]) -> list[Cell] | None:
        results = [found for part in self.parts if (found := part.select(row, cells)) is not None]
        passed: dict[tuple[bytes, int], Cell] = {}
        for cell in (cell for found in results for cell in found):
            if cell.replacement is not None or (cell.column, cell.age) not in passed:
                passed[cell.column, cell.age] = cell
        return sorted(passed.values()) if results else None

    def is_done(self) -> bool:
        return all(part.is_done() for part in self.parts)


class Skip(_Combination):
    """Refuses a row if any of its cells fails."""

    def select(self, row: Row, cells: list[Cell]) -> list[Cell] | None:
        passed = self.parts[0].select(row, cells := newest(cells))
        return passed if passed is not None and len(passed) == len(cells) else None


class While(_Combination):
    """Ends the scan at the first row or cell that fails."""

    _has_failed = False

    def select(self, row: Row, cells: list[Cell]) -> list[Cell] | None:
        passed = None if self._has_failed else self.parts[0].select(row, cells := newest(cells))
        self._has_failed = passed is None or len(passed) < len(cells)
        if passed is None:
            return None
        pairs = takewhile(
            lambda pair: pair[0].column == pair[1].column, zip(passed, cells, strict=False)
        )
        return [cell for cell, _ in pairs]

    def is_done(self) -> bool:
        return self._has_failed or super().is_done()

    def has_while(self) -> bool:
        return True
