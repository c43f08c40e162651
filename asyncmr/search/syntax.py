"""Parses Lucene's query syntax.

Its AND and OR are not Boolean algebra. Each only marks its neighbours as required or optional, so
`a AND b OR c` is `+a +b c`.
"""

import re
from dataclasses import dataclass
from typing import Literal

from asyncmr.base import limits
from asyncmr.base.errors import BadQuery, TooLarge

Occurrence = Literal["must", "should", "not"]
_SPECIAL = r'\s!():^\[\]"{}~\\'
_TERM = re.compile(rf"(?:\\.|[^{_SPECIAL}/])(?:\\.|(?!&&|\|\|)[^{_SPECIAL}])*", re.DOTALL)
_QUOTED = re.compile(r'"((?:\\.|[^"\\])*)"', re.DOTALL)
_BOUND = r'"(?:\\.|[^"\\])*"|[^\s\]}"]+'
_RANGE = re.compile(rf"([\[{{])\s*({_BOUND})\s+TO\s+({_BOUND})\s*([\]}}])", re.DOTALL)
_CONJUNCTION = re.compile(r'(AND|OR)(?![^\s("+!\-)])|(&&|\|\|)')
_MODIFIER = re.compile(r'NOT(?![^\s(")])|!|[+-](?=\S)')
_SUFFIX = re.compile(r"([~^])(\d+(?:\.\d+)?|\.\d+)?")
_SPACE, _COLON, _ESCAPE = re.compile(r"\s*"), re.compile(r"\s*:"), re.compile(r"\\(.)", re.DOTALL)


def malformed(query: str, at: int, problem: object) -> BadQuery:
    before, after = query[max(0, at - 30) : at], query[at : at + 30]
    return BadQuery(f"bad query at position {at + 1}: {problem}: {before}>>>{after}")


@dataclass(kw_only=True)
class Node:
    at: int
    field: str | None = None
    boost: float = 1.0


@dataclass
class Term(Node):
    written: str  # With its backslashes, which tell a wildcard from a plain * or ?.
    edits: int | None = None


@dataclass
class Phrase(Node):
    text: str
    slop: int = 0


@dataclass
class Range(Node):
    low: str | None
    high: str | None
    has_low: bool
    has_high: bool


@dataclass
class Group(Node):
    clauses: list[tuple[Occurrence, Node]]


def unescaped(written: str) -> str:
    return _ESCAPE.sub(r"\1", written)


def parse(query: str, operator: str) -> Group:
    if len(query) > limits.QUERY_CHARACTERS:
        raise TooLarge(f"a query may have at most {limits.QUERY_CHARACTERS:,} characters")
    parser = _Parser(query, operator == "AND")
    group = parser.group(None, 0)
    if parser.at < len(query):
        raise parser.error("this ) closes nothing")
    return group


class _Parser:
    def __init__(self, query: str, requires_all: bool) -> None:
        self.at = 0
        self._query = query
        self._requires_all = requires_all

    def error(self, problem: str, at: int | None = None) -> BadQuery:
        return malformed(self._query, self.at if at is None else at, problem)

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self._query, self.at):
            self.at = found.end()
        return found

    def _next(self) -> str:
        """Skip any space, and return the character that follows it."""
        self._take(_SPACE)
        return self._query[self.at : self.at + 1]

    def group(self, field: str | None, depth: int) -> Group:
        if depth > limits.QUERY_DEPTH:
            raise TooLarge(f"a query may nest groups at most {limits.QUERY_DEPTH} deep")
        group = Group([], at=self.at)
        clauses = group.clauses
        while self._next() not in ("", ")") or not clauses:
            conjunction = found[0] if clauses and (found := self._take(_CONJUNCTION)) else ""
            is_and, is_or = conjunction in ("AND", "&&"), conjunction in ("OR", "||")
            self._next()
            modifier = found[0] if (found := self._take(_MODIFIER)) else ""
            if clauses and clauses[-1][0] != "not" and (is_and or (is_or and self._requires_all)):
                clauses[-1] = "must" if is_and else "should", clauses[-1][1]
            is_required = not is_or if self._requires_all else is_and
            occurrence: Occurrence = "must" if is_required or modifier == "+" else "should"
            clauses.append(
                ("not" if modifier not in ("", "+") else occurrence, self._clause(field, depth))
            )
        return group

    def _clause(self, field: str | None, depth: int) -> Node:
        self._next()
        start = self.at
        if (name := self._take(_TERM)) and self._take(_COLON):
            field = unescaped(name[0])
        else:
            self.at = start
        node = self._value(field, depth)
        node.at, node.field = start, field
        while suffix := self._take(_SUFFIX):
            self._apply(node, suffix)
        if self._query[self.at : self.at + 1] == ":":
            raise self.error("write \\: for a colon, or put the value in quotes")
        return node

    def _value(self, field: str | None, depth: int) -> Node:
        character, start = self._next(), self.at
        if character == "(":
            self.at += 1
            group = self.group(field, depth + 1)
            if self._next() != ")":
                raise self.error("this ( is not closed", start)
            self.at += 1
            return group
        if found := self._take(_QUOTED):
            return Phrase(unescaped(found[1]), at=start)
        if found := self._take(_RANGE):
            low, high = (None if b == "*" else unescaped(_unquoted(b)) for b in found.group(2, 3))
            return Range(low, high, found[1] == "[", found[4] == "]", at=start)
        is_operator = _CONJUNCTION.match(self._query, start) or _MODIFIER.match(self._query, start)
        if not is_operator and (found := self._take(_TERM)):
            return Term(found[0], at=start)
        if self._query.startswith("{!", start):
            raise self.error("local parameters, as in {!...}, are not supported")
        if character in ("[", "{"):
            raise self.error("write a range as [LOW TO HIGH], with { or } to leave an end out")
        raise self.error(
            {
                '"': "this quote is not closed",
                "/": "regular expressions are not supported; write \\/ for a slash",
                "-": "a term is expected; write \\- for a minus",
            }.get(character, "a term is expected")
        )

    def _apply(self, node: Node, suffix: re.Match[str]) -> None:
        mark, number = suffix.groups()
        if mark == "^" and number and float(number) <= limits.QUERY_BOOST:
            node.boost *= float(number)
        elif mark == "^":
            raise self.error(f"^ takes a number up to {limits.QUERY_BOOST:,}", suffix.start())
        elif isinstance(node, Phrase) and (number or "0").isdigit() and len(number or "") < 7:
            node.slop = int(number or 0)
        elif isinstance(node, Term) and number in (None, "0", "1", "2"):
            node.edits = int(number or 2)
        else:
            raise self.error(
                "~ takes 0, 1 or 2 after a term, or a count after a phrase", suffix.start()
            )


def _unquoted(bound: str) -> str:
    return bound[1:-1] if bound.startswith('"') else bound
