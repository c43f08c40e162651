"""Turns a parsed query into tantivy's, for one shard."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable
from itertools import islice
from typing import TypeGuard

from tantivy import Occur, Query, Schema, Searcher

from asyncmr.base import limits
from asyncmr.base.errors import BadQuery, InvalidRequest, TooLarge
from asyncmr.search import analysis, columns, expansions, syntax
from asyncmr.search.api import Search
from asyncmr.search.fields import Field, Fields
from asyncmr.search.highlights import Marks
from asyncmr.search.messages import Statistics
from asyncmr.search.syntax import Group, Node, Occurrence, Phrase, Range, Term

_OCCURS = {"must": Occur.Must, "should": Occur.Should, "not": Occur.MustNot}
_BOOSTED = re.compile(r"(.+?)(?:\^(\d{1,6}(?:\.\d+)?|\.\d+))?", re.DOTALL)


def constant(query: Query, score: float = 1.0) -> Query:
    return Query.const_score_query(query, score)


def restricted(query: Query, *required: Query, without: Query | None = None) -> Query:
    """The query's scores stay as they are."""
    clauses = [(Occur.Must, query), *((Occur.Must, constant(each, 0.0)) for each in required)]
    return Query.boolean_query([*clauses, (Occur.MustNot, without)] if without else clauses)


def _weight(documents: int, having: int) -> float:
    """BM25's inverse document frequency."""
    return math.log1p((max(documents, having) - having + 0.5) / (having + 0.5))


class QueryBuilder:
    """Its methods return None for what asks for nothing, such as a stop word."""

    def __init__(
        self,
        fields: Fields,
        schema: Schema,
        searcher: Searcher,
        search: Search,
        whole: Statistics | None,
        check_time: Callable[[], None],
    ) -> None:
        """`whole` is what all the shards together have of the terms."""
        self.own = Statistics(searcher.doc_freq(columns.HAS, columns.ANY), {})
        self.marks = Marks()
        self.has_equal_scores = True
        self._fields = fields
        self._schema = schema
        self._searcher = searcher
        self._search = search
        self._whole = whole
        self._check_time = check_time
        self._clauses = 0
        self._is_scored = True  # Not in a filter, or under a NOT.
        self._defaults = [(field, 1.0) for field in fields.texts]
        if search.fields is not None:
            self._defaults = list(map(self._boosted_field, search.fields))

    def _boosted_field(self, written: str) -> tuple[Field, float]:
        name, boost = found.groups() if (found := _BOOSTED.fullmatch(written)) else ("", None)
        return self._fields.get(name), float(boost or 1)

    def build(self) -> Query:
        search = self._search
        main = self._plain(search.query) if search.syntax == "plain" else self._parsed(search.query)
        self._is_scored = False
        filters = [self._parsed(each) or Query.empty_query() for each in search.filter]
        main = main or Query.empty_query()
        return restricted(main, *filters) if filters else main

    def _plain(self, text: str) -> Query | None:
        """Any text is taken, so what is past a limit is left out."""
        words = Counter(analysis.WORD.findall(text[: limits.QUERY_CHARACTERS]))
        most = limits.QUERY_CLAUSES // 2 // max(1, len(self._defaults))
        phrases = [Phrase(word, at=0, boost=count) for word, count in islice(words.items(), most)]
        return self._words(text, phrases) if self._defaults else None

    def _words(self, text: str, words: list[Phrase]) -> Query | None:
        occurrence: Occurrence = "must" if self._search.operator == "AND" else "should"
        return self._group(text, Group([(occurrence, word) for word in words], at=0))

    def _joined(self, queries: Iterable[Query | None]) -> Query | None:
        occur = Occur.Must if self._search.operator == "AND" else Occur.Should
        found = list(filter(None, queries))
        return (
            Query.boolean_query([(occur, each) for each in found])
            if len(found) > 1
            else next(iter(found), None)
        )

    def _parsed(self, text: str) -> Query | None:
        return self._node(text, syntax.parse(text, self._search.operator))

    def _node(self, text: str, node: Node) -> Query | None:
        if isinstance(node, Group):
            return _boosted(self._group(text, node), node.boost)
        try:
            if isinstance(node, Term) and node.written == "*" and node.field in (None, "*"):
                return constant(Query.all_query(), node.boost)
            if not (node.field or self._defaults):
                raise InvalidRequest("there is no text field to search, so name a field")
            if len(words := self._words_of(node)) > 1:
                phrases = [Phrase(word, at=node.at) for word in words]
                return _boosted(self._words(text, phrases), node.boost)
            return self._in_fields(self._fields.get(node.field) if node.field else None, node)
        except (TooLarge, BadQuery):
            raise
        except InvalidRequest as error:
            raise syntax.malformed(text, node.at, error) from None

    def _words_of(self, node: Node) -> list[str]:
        """Each word of a term such as wi-fi may be in another of the default fields."""
        if not _is_bare_term(node) or any(field.type != "text" for field, _ in self._defaults):
            return []
        return analysis.WORD.findall(syntax.unescaped(node.written))

    def _is_stop_word(self, node: Node) -> bool:
        """Whether one of the default fields drops all of it."""
        if _is_bare_term(node):
            text = syntax.unescaped(node.written)
        elif isinstance(node, Phrase) and not node.field:
            text = node.text
        else:
            return False
        languages = {field.language for field, _ in self._defaults if field.type == "text"}
        return any(not analysis.terms_of(text, language) for language in languages)

    def _group(self, text: str, group: Group) -> Query | None:
        clauses, was_scored = [], self._is_scored
        required = [node for occurrence, node in group.clauses if occurrence == "must"]
        may_relax = not all(map(self._is_stop_word, required))
        for occurrence, node in group.clauses:
            if occurrence == "must" and may_relax and self._is_stop_word(node):
                occurrence = "should"  # A field that drops the word cannot be required to have it.
            self._is_scored = was_scored and occurrence != "not"
            if query := self._node(text, node):
                clauses.append((_OCCURS[occurrence], query))
        self._is_scored = was_scored
        wanted = [occur for occur, _ in clauses if occur != Occur.MustNot]
        if was_scored and len(wanted) > 1 and Occur.Should in wanted:
            self.has_equal_scores = False
        if clauses and not wanted:
            clauses.append((Occur.Must, Query.all_query()))
        return (
            Query.boolean_query(clauses) if len(clauses) > 1 else clauses[0][1] if clauses else None
        )

    def _in_fields(self, named: Field | None, node: Node) -> Query | None:
        targets = [(named, 1.0)] if named else self._defaults
        found, refusals = [], []
        for field, boost in targets:
            try:
                found.append(_boosted(self._leaf(field, node), boost))
            except TooLarge:
                raise
            except InvalidRequest as error:  # A word need not suit every field, such as an int.
                refusals.append(error)
        if refusals and not found and self._search.syntax != "plain":
            raise refusals[0]
        if len(queries := list(filter(None, found))) > 1:
            self.has_equal_scores &= not self._is_scored
            return _boosted(Query.disjunction_max_query(queries, self._search.tie), node.boost)
        return _boosted(queries[0], node.boost) if queries else None

    def _leaf(self, field: Field, node: Node) -> Query | None:
        self._count_clause()
        marks = self.marks if self._is_scored else Marks()
        if isinstance(node, Range):
            return constant(expansions.in_range(self._schema, self._searcher, field, node))
        if isinstance(node, Phrase):
            return self._exact(field, node.text, node.slop)
        assert isinstance(node, Term)
        text, is_text = syntax.unescaped(node.written), field.type == "text"
        if is_text and analysis.CJK_RUN.fullmatch(text.strip("*")):  # A run matches anywhere.
            text = text.strip("*") if node.edits is None else text
        if node.edits is not None:
            self.has_equal_scores &= not self._is_scored
            return expansions.fuzzy(self._schema, field, node, marks)
        if expansions.is_wild(node) and text == syntax.unescaped(node.written):
            return constant(expansions.wildcard(self._schema, self._searcher, field, node, marks))
        words = analysis.WORD.findall(text) if is_text else [text]
        for _ in words[1:]:
            self._count_clause()
        return self._joined(self._exact(field, word, 0) for word in words)

    def _count_clause(self) -> None:
        self._check_time()
        self._clauses += 1
        if self._clauses > limits.QUERY_CLAUSES:
            raise TooLarge(f"a search may have at most {limits.QUERY_CLAUSES:,} clauses")

    def _exact(self, field: Field, text: str, slop: int) -> Query | None:
        schema, column = self._schema, field.column
        if field.type not in ("text", "keyword"):
            return constant(Query.term_query(schema, column, field.indexed(field.parsed(text))))
        terms = analysis.terms_of(text, field.language) if field.type == "text" else ((0, text),)
        if not terms:
            return None
        if len(terms) == 1:
            query = Query.term_query(schema, column, terms[0][1], "freq")
        elif slop and len({term for _, term in terms}) < len(terms):
            # tantivy would let one occurrence stand for both.
            raise InvalidRequest("a phrase with ~ cannot have a word twice")
        else:
            query = Query.phrase_query(schema, column, list(terms), slop)
        if not self._is_scored:
            return query
        self.marks.add_terms(field, terms, slop)
        if field.type == "keyword":  # Or a document with fewer values would rank higher.
            return constant(query, self._weights(field, terms)[1])
        self.has_equal_scores = False
        own, whole = self._weights(field, terms)
        return _boosted(query, whole / own)

    def _weights(self, field: Field, terms: analysis.Terms) -> tuple[float, float]:
        """Return what the terms weigh in this shard, and what they do in the whole index."""
        own, whole = self.own, self._whole or self.own
        names = [f"{field.column}:{term}" for _, term in terms]
        for name, (_, term) in zip(names, terms, strict=True):
            own.having[name] = self._searcher.doc_freq(field.column, term)
        here, everywhere = (
            sum(_weight(s.documents, s.having.get(n, 0)) for n in names) for s in (own, whole)
        )
        return here, everywhere


def _is_bare_term(node: Node) -> TypeGuard[Term]:
    """Whether it has no field, wildcard or ~."""
    if not isinstance(node, Term):
        return False
    return not node.field and node.edits is None and not expansions.is_wild(node)


def _boosted(query: Query | None, boost: float) -> Query | None:
    return Query.boost_query(query, boost) if query and boost != 1 else query
