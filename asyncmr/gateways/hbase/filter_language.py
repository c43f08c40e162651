"""Parses HBase's filter language. SKIP and WHILE bind most tightly, then AND, and then OR."""

import operator
import re
from collections import deque
from collections.abc import Callable
from typing import Any

import regex

from asyncmr.base import limits
from asyncmr.base.errors import InvalidRequest, TooLarge
from asyncmr.gateways.hbase import filters, mapping
from asyncmr.gateways.hbase.filters import ByCell, ByKey, ByPosition, Filter, Test

_TOKEN = re.compile(rb"'(?:[^']|'')*+'|[(),]|[<>!=]+|[^\s(),'<>!=]+|'")
_OPERATORS = {
    b"<": operator.lt,
    b"<=": operator.le,
    b"=": operator.eq,
    b"!=": operator.ne,
    b">": operator.gt,
    b">=": operator.ge,
}
_FILTER_BYTES = limits.MIB
_DEPTH = 50
_MATCHING_S = 1.0  # For one value. A pattern that backtracks would stall every client.


def _spelled(token: bytes) -> str:
    return token[:80].decode(errors="backslashreplace") or "the end"


def _search(pattern: bytes) -> Test:
    try:
        compiled = regex.compile(pattern.decode(), regex.DOTALL | regex.VERSION1)
    except (regex.error, ValueError, RecursionError) as error:
        raise InvalidRequest(f"bad regexstring {_spelled(pattern)}: {error}") from None

    def is_found(value: bytes) -> bool:
        try:
            return bool(compiled.search(value.decode(errors="replace"), timeout=_MATCHING_S))
        except TimeoutError:
            raise InvalidRequest(f"the regexstring {_spelled(pattern)} takes too long") from None

    return is_found


def _contains(part: bytes) -> Test:
    lowered = part.decode(errors="replace").lower()
    return lambda value: lowered in value.decode(errors="replace").lower()


class _Arguments(deque[bytes]):
    """The arguments of one filter. Each method takes the next ones."""

    def _take(self, pattern: bytes, what: str) -> bytes:
        if not self:
            raise InvalidRequest(f"{what} is missing")
        if not re.fullmatch(pattern, token := self.popleft(), re.DOTALL | re.IGNORECASE):
            raise InvalidRequest(f"expected {what}, not {_spelled(token)}")
        return token

    def text(self) -> bytes:
        return self._take(rb"'.*'", "quoted text")[1:-1].replace(b"''", b"'")

    def number(self) -> int:
        return int(self._take(rb"\d{1,19}", "a whole number"))

    def flag(self) -> bool:
        return self._take(rb"true|false", "true or false").lower() == b"true"

    def rest(self, take: Callable[[], Any]) -> tuple[Any, ...]:
        return tuple(take() for _ in range(len(self)))

    def comparison(self) -> Test:
        compare = _OPERATORS[self._take(rb"[<>]=?|!?=", "one of < <= = != > >=")]
        kind, colon, wanted = self.text().partition(b":")
        if not colon:
            raise InvalidRequest(f"write a comparator as 'binary:VALUE', not '{_spelled(kind)}'")
        if (kind := kind.lower()) == b"binary":
            return lambda value: compare(value, wanted)
        if kind == b"binaryprefix":
            return lambda value: compare(value[: len(wanted)], wanted)
        if kind not in (b"regexstring", b"substring"):
            raise InvalidRequest(f"the comparator {_spelled(kind)} is not supported")
        if compare not in (operator.eq, operator.ne):
            raise InvalidRequest(f"the comparator {_spelled(kind)} takes only = and !=")
        is_found = _search(wanted) if kind == b"regexstring" else _contains(wanted)
        return lambda value: compare(is_found(value), True)


def _column_value(given: _Arguments, is_excluded: bool) -> Filter:
    column, test = (given.text(), given.text()), given.comparison()
    is_required, is_newest_only = (given.flag(), given.flag()) if given else (False, True)
    return filters.ByColumnValue(column, test, is_required, is_newest_only, is_excluded)


def _column_range(given: _Arguments) -> Filter:
    low, has_low, high, has_high = given.text(), given.flag(), given.text(), given.flag()
    start = low if has_low or not low else low + b"\0"
    stop = high + b"\0" if has_high else high
    return ByCell(lambda cell: start <= cell.qualifier and (not high or cell.qualifier < stop))


def _built(name: str, given: _Arguments, is_reverse: bool) -> Filter:
    match name:
        case "PrefixFilter":
            prefix = given.text()
            return ByKey(lambda key: key.startswith(prefix), (prefix, mapping.after_prefix(prefix)))
        case "InclusiveStopFilter" if is_reverse:
            return ByKey((last := given.text()).__le__, (last, None))
        case "InclusiveStopFilter":
            return ByKey((last := given.text()).__ge__, (b"", last + b"\0"))
        case "RowFilter":
            return ByKey(given.comparison())
        case "FamilyFilter" | "QualifierFilter" | "ValueFilter":
            part, test = (
                operator.attrgetter(name.removesuffix("Filter").lower()),
                given.comparison(),
            )
            return ByCell(lambda cell: test(part(cell)))
        case "SingleColumnValueFilter" | "SingleColumnValueExcludeFilter":
            return _column_value(given, "Exclude" in name)
        case "ColumnPrefixFilter" | "MultipleColumnPrefixFilter":
            prefixes = given.text(), *(given.rest(given.text) if "Multiple" in name else ())
            return ByCell(lambda cell: cell.qualifier.startswith(prefixes))
        case "ColumnRangeFilter":
            return _column_range(given)
        case "TimestampsFilter":
            timestamps = set(given.rest(given.number))
            return ByCell(lambda cell: cell.timestamp in timestamps)
        case "ColumnCountGetFilter":
            return ByPosition(slice(given.number()))
        case "ColumnPaginationFilter":
            limit, offset = given.number(), given.number()
            return ByPosition(slice(offset, offset + limit))
        case "FirstKeyOnlyFilter":
            return ByPosition(slice(1))
        case "KeyOnlyFilter":
            return filters.KeyOnly(given.flag() if given else False)
        case "PageFilter":
            return filters.Page(given.number())
    raise InvalidRequest("this filter is not supported")


class _Parser:
    def __init__(self, text: bytes, is_reverse: bool) -> None:
        self._tokens: deque[bytes] = deque(_TOKEN.findall(text))
        self._is_reverse = is_reverse
        if b"'" in self._tokens:
            raise InvalidRequest("bad filter: a quote is not closed")

    def _peek(self) -> bytes:
        return self._tokens[0] if self._tokens else b""

    def _has_taken(self, token: bytes) -> bool:
        return self._peek() == token and bool(self._tokens.popleft())

    def _take(self, pattern: bytes, what: str) -> bytes:
        if not re.fullmatch(pattern, token := self._peek(), re.DOTALL):
            raise InvalidRequest(f"bad filter: expected {what}, not {_spelled(token)}")
        return self._tokens.popleft() if token else token

    def whole(self) -> Filter:
        found = self._any(0)
        self._take(b"", "AND, OR or the end")
        return found

    def _any(self, depth: int) -> Filter:
        parts = [self._all(depth)]
        while self._has_taken(b"OR"):
            parts.append(self._all(depth))
        return filters.Or(*parts) if len(parts) > 1 else parts[0]

    def _all(self, depth: int) -> Filter:
        parts = [self._one(depth)]
        while self._has_taken(b"AND"):
            parts.append(self._one(depth))
        return filters.And(*parts) if len(parts) > 1 else parts[0]

    def _one(self, depth: int) -> Filter:
        if depth > _DEPTH:
            raise InvalidRequest(f"bad filter: it is nested more than {_DEPTH} deep")
        if self._has_taken(b"SKIP"):
            return filters.Skip(self._one(depth + 1))
        if self._has_taken(b"WHILE"):
            return filters.While(self._one(depth + 1))
        if self._has_taken(b"("):
            found = self._any(depth + 1)
            self._take(rb"\)", "AND, OR or )")
            return found
        return self._named(self._take(rb"[\w.]{1,200}", "a filter's name").decode())

    def _named(self, name: str) -> Filter:
        self._take(rb"\(", f"( after {name}")
        given = _Arguments()
        while not self._has_taken(b")"):
            if given:
                self._take(b",", f"a comma or ) in {name}")
            given.append(self._take(rb"[^(),].*", f"an argument of {name}"))
        try:
            found = _built(name, given, self._is_reverse)
            if given:
                raise InvalidRequest(f"the argument {_spelled(given[0])} is one too many")
        except InvalidRequest as error:
            raise InvalidRequest(f"{name}: {error}") from None
        return found


def parse(text: bytes, is_reverse: bool) -> Filter:
    if len(text) > _FILTER_BYTES:
        raise TooLarge(f"the filter is past the limit of {_FILTER_BYTES:,} bytes")
    return _Parser(text, is_reverse).whole()
