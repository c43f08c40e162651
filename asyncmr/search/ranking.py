"""Finds the first hits in an order of several keys. tantivy sorts by one, with ties in any order.

So the hits that tie at a page's edge are searched again, by the next key.
"""

from collections.abc import Callable
from typing import Any

import tantivy
from tantivy import DocAddress, Query

from asyncmr.search import columns
from asyncmr.search.fields import Field
from asyncmr.search.ordering import Key
from asyncmr.search.queries import restricted

_SPARE_HITS = 32  # So that a few ties need no second search.


class Ranking:
    def __init__(
        self, index: tantivy.Index, searcher: tantivy.Searcher, check_time: Callable[[], None]
    ) -> None:
        self._index = index
        self._searcher = searcher
        self._check_time = check_time

    def candidates(
        self, query: Query, keys: list[Key], count: int, after: list[Any] | None
    ) -> list[DocAddress]:
        """Return the first `count` hits that follow `after`, among some others."""
        self._check_time()
        if count <= 0 or not keys:
            return []
        field, is_descending = keys[0]
        if not field:
            return self._by_score(query, count, after[0] if after else float("inf"))
        has_value = Query.exists_query(field.sort_column)
        if after and after[0] is None:
            return self.candidates(restricted(query, without=has_value), keys[1:], count, after[1:])
        if after:
            equal = restricted(query, self._between(field, after[0], after[0]))
            passed = self._between(
                field, *((after[0], None) if is_descending else (None, after[0]))
            )
            ties = self.candidates(equal, keys[1:], count, after[1:])
            return ties + self.candidates(restricted(query, without=passed), keys, count, None)

        order = tantivy.Order.Desc if is_descending else tantivy.Order.Asc
        present = restricted(query, has_value)
        hits = self._searcher.search(present, count + 1, False, field.sort_column, order=order).hits
        if len(hits) <= count:
            rest = restricted(query, without=has_value)
        elif (edge := hits[count - 1][0]) == hits.pop()[0]:
            hits = [hit for hit in hits if hit[0] != edge]
            edge = columns.from_sortable(edge) if field.type == "keyword" else edge
            rest = restricted(query, self._between(field, edge, edge))
        else:
            rest = Query.empty_query()
        return [address for _, address in hits] + self.candidates(
            rest, keys[1:], count - len(hits), None
        )

    def _by_score(self, query: Query, count: int, highest: float) -> list[DocAddress]:
        """No query can ask for a range of scores, so this looks ever deeper."""
        depth = count + _SPARE_HITS
        while True:
            self._check_time()
            hits = self._searcher.search(query, depth).hits
            lower = [score for score, _ in hits if score < highest]
            edge = lower[count - 1] if len(lower) >= count else float("-inf")
            if len(hits) < depth or hits[-1][0] < edge:
                return [address for score, address in hits if edge <= score <= highest]
            depth *= 4

    def _between(self, field: Field, low: Any, high: Any) -> Query:
        """Both ends are included. None is no end."""
        if field.type != "keyword":
            kind = columns.number_type(field)
            return Query.range_query(self._index.schema, field.sort_column, kind, low, high)
        first, last = ("*" if end is None else columns.sortable(end) for end in (low, high))
        return self._index.parse_query(f"{field.sort_column}:[{first} TO {last}]")
