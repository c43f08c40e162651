"""The queries that stand for many terms: wildcards, fuzzy terms and ranges."""

import fnmatch
import glob
import re
from os.path import commonprefix

from tantivy import Query, Schema, Searcher

from asyncmr.base import limits
from asyncmr.base.errors import InvalidRequest, TooLarge
from asyncmr.search import analysis, columns, syntax
from asyncmr.search.fields import Field
from asyncmr.search.highlights import Marks
from asyncmr.search.syntax import Range, Term

_PIECES = re.compile(r"(?:\\.|[^*?\\])+|\*+|\?", re.DOTALL)  # Literal text, or a wildcard.
_LONGEST_FUZZY = 100


def is_wild(term: Term) -> bool:
    return any(piece[0] in "*?" for piece in _PIECES.findall(term.written))


def exists(schema: Schema, field: Field) -> Query:
    if field.type == "text":
        return Query.term_query(schema, columns.HAS, field.column, "basic")
    return Query.exists_query(field.sort_column)


def _part_of_term(field: Field, text: str) -> str:
    if field.type == "keyword":
        return text
    if field.type != "text":
        raise InvalidRequest(f"{field.name} is no text, so it takes no wildcard or ~")
    word = analysis.unstemmed(text, field.language)
    if analysis.CJK_RUN.search(word) or analysis.terms_of(word, None) != ((0, word),):
        raise InvalidRequest(
            "a wildcard or ~ applies to one word of letters and digits, "
            "and not to Chinese, Japanese or Korean"
        )
    return word


def _terms_starting(searcher: Searcher, field: Field, start: str) -> list[str]:
    found = searcher.terms_with_prefix(field.column, start, limit=limits.EXPANDED_TERMS + 1)
    if len(found) > limits.EXPANDED_TERMS:
        raise TooLarge(
            f"a wildcard or a range may look through {limits.EXPANDED_TERMS:,} terms of a shard, "
            f"and more of {field.name} start with {start!r:.80}; spell out more of its start"
        )
    return [term for term, _ in found]


def wildcard(schema: Schema, searcher: Searcher, field: Field, term: Term, marks: Marks) -> Query:
    if not term.written.strip("*"):
        return exists(schema, field)
    # As `fnmatch` spells it, whose patterns never take exponential time.
    pieces, start = [], ""
    for piece in _PIECES.findall(term.written):
        if piece[0] in "*?":
            pieces.append(piece[0])
        else:
            literal = _part_of_term(field, syntax.unescaped(piece))
            start = start if pieces else literal
            pieces.append(glob.escape(literal))
    _part_of_term(field, "a")  # A number is refused even if the pattern has no text.
    matches = re.compile(fnmatch.translate("".join(pieces))).match
    terms = list(filter(matches, _terms_starting(searcher, field, start)))
    marks.terms[field.name].update(terms)
    return Query.term_set_query(schema, field.column, terms)


def fuzzy(schema: Schema, field: Field, term: Term, marks: Marks) -> Query:
    """A nearer term scores higher."""
    if is_wild(term):
        raise InvalidRequest("a term cannot have both a wildcard and ~")
    text, edits = _part_of_term(field, syntax.unescaped(term.written)), term.edits or 0
    if len(text) > _LONGEST_FUZZY:
        raise TooLarge(f"a fuzzy term may have at most {_LONGEST_FUZZY} characters")
    marks.fuzzy[field.name].append((text, edits))
    nearer = (Query.fuzzy_term_query(schema, field.column, text, n) for n in range(edits + 1))
    return Query.disjunction_max_query(
        [Query.const_score_query(q, 1 / (1 + n)) for n, q in enumerate(nearer)]
    )


def in_range(schema: Schema, searcher: Searcher, field: Field, wanted: Range) -> Query:
    bounds = wanted.low, wanted.high
    if bounds == (None, None):
        return exists(schema, field)
    if field.type not in ("text", "keyword"):
        low, high = (None if b is None else field.indexed(field.parsed(b)) for b in bounds)
        ends = wanted.has_low or low is None, wanted.has_high or high is None
        return Query.range_query(schema, field.column, columns.number_type(field), low, high, *ends)
    first, last = (
        b and (analysis.unstemmed(b, field.language) if field.type == "text" else b) for b in bounds
    )
    terms = [
        term
        for term in _terms_starting(searcher, field, commonprefix([first or "", last or ""]))
        if (first is None or term > first or (wanted.has_low and term == first))
        and (last is None or term < last or (wanted.has_high and term == last))
    ]
    return Query.term_set_query(schema, field.column, terms)
