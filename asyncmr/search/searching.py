"""Carries out one search in one shard. Every call blocks, mostly without the GIL."""

import time
from typing import Any

import tantivy
from tantivy import DocAddress, Query

from asyncmr.base import limits, stored_values
from asyncmr.base.errors import InvalidRequest, TooLarge
from asyncmr.search import columns
from asyncmr.search.api import ID, Search
from asyncmr.search.fields import Field, Fields
from asyncmr.search.messages import Find, ShardFound, ShardHit, Statistics
from asyncmr.search.ordering import Order
from asyncmr.search.queries import QueryBuilder, restricted
from asyncmr.search.ranking import Ranking


def out_of_time(search: Search) -> TooLarge:
    return TooLarge(f"the search was stopped after {search.timeout:g} s (timeout)")


class Searching:
    def __init__(
        self,
        index: tantivy.Index,
        fields: Fields,
        search: Search,
        whole: Statistics | None,
        deadline: float,
    ) -> None:
        self._index = index
        self._searcher: Any = index.searcher()
        self._fields = fields
        self._search = search
        self._deadline = deadline
        self._check_time()
        self._builder = QueryBuilder(
            fields, index.schema, self._searcher, search, whole, self._check_time
        )
        self._query = self._builder.build()

    def _check_time(self) -> None:
        if time.monotonic() > self._deadline:
            raise out_of_time(self._search)

    def statistics(self) -> Statistics:
        return self._builder.own

    def all_ids(self) -> list[str]:
        total, column = self._searcher.search(self._query, 1).count, self._fields.id.sort_column
        hits = self._searcher.search(self._query, total, False, column).hits if total else []
        return [columns.from_sortable(spelled) for spelled, _ in hits]

    def find(self, call: Find) -> ShardFound:
        search, order = self._search, Order(self._fields, self._search)
        marked = list(map(self._marked_field, search.highlight))
        query = self._query if call.ids is None else self._among(call.ids)
        count = search.offset + search.limit
        best = self._searcher.search(query, 1 if order.is_total else max(1, count))
        if order.is_total:
            hits = self._in_order(query, order, count)[search.offset :]
        else:
            hits = [self._hit(at, score, [score]) for score, at in best.hits[search.offset : count]]
        for hit in hits:
            if call.is_brief:
                hit.source = b""
            elif marked:
                hit.highlights = self._highlights(hit, marked)
        if sum(len(hit.source) for hit in hits) > limits.SEARCH_ANSWER_BYTES:
            raise TooLarge(
                f"the hits take over {limits.SEARCH_ANSWER_BYTES:,} bytes; lower `limit`"
            )
        return ShardFound(best.count, hits, {name: self._facet(name) for name in search.facets})

    def _among(self, ids: list[str]) -> Query:
        return restricted(self._query, Query.term_set_query(self._index.schema, ID, ids))

    def _hit(self, address: DocAddress, score: float, order: list[Any]) -> ShardHit:
        self._check_time()
        stored = self._searcher.doc(address)
        return ShardHit(stored.get_first(ID), score, order, stored.get_first(columns.SOURCE))

    def _in_order(self, query: Query, order: Order, count: int) -> list[ShardHit]:
        keys, after = order.keys, order.after
        if self._builder.has_equal_scores:  # Every hit would tie, and have to be read.
            after = after and [value for key, value in zip(keys, after, strict=True) if key.field]
            keys = [key for key in keys if key.field]
        ranking = Ranking(self._index, self._searcher, self._check_time)
        if not (addresses := ranking.candidates(query, keys, count, after)):
            return []
        hits = {(at.segment_ord, at.doc): self._hit(at, 0.0, []) for at in addresses}
        scored = self._searcher.search(self._among([hit.id for hit in hits.values()]), len(hits))
        for score, at in scored.hits:
            hit = hits[at.segment_ord, at.doc]
            own = dict(self._fields.indexed_values(stored_values.unpack(hit.source)))
            own[self._fields.id] = [hit.id]
            hit.score, tying = score, 0.0 if self._builder.has_equal_scores else score
            hit.order = [
                own.get(key.field, [None])[0] if key.field else tying for key in order.keys
            ]
        passed = order.rank(order.after) if order.after else []
        following = (hit for hit in hits.values() if order.rank(hit.order) > passed)
        return sorted(following, key=lambda hit: order.rank(hit.order))[:count]

    def _marked_field(self, name: str) -> Field:
        if (field := self._fields.get(name)).type not in ("text", "keyword"):
            raise InvalidRequest(f"{name} is no text, so it cannot be highlighted")
        return field

    def _highlights(self, hit: ShardHit, fields: list[Field]) -> dict[str, list[str]]:
        self._check_time()
        document, sizes = (
            stored_values.unpack(hit.source),
            (self._search.fragments, self._search.fragment_size),
        )
        found = {
            f.name: self._builder.marks.fragments(f, document.get(f.name), *sizes) for f in fields
        }
        return {name: fragments for name, fragments in found.items() if fragments}

    def _facet(self, name: str) -> list[tuple[Any, int]]:
        """Return every value, since the first of the whole index may be the last of a shard."""
        self._check_time()
        field, most = self._fields.get(name), limits.FACET_VALUES
        if field.type == "text" or field is self._fields.id:
            raise InvalidRequest(f"{name} cannot be a facet; a keyword, number, bool or date can")
        wanted = {"terms": {"field": field.column, "size": most, "segment_size": most}}
        counted = self._searcher.aggregate(self._query, {"own": wanted})["own"]
        if counted["sum_other_doc_count"]:
            raise TooLarge(f"the facet {name} has over {most:,} values among a shard's hits")
        return [(bucket["key"], bucket["doc_count"]) for bucket in counted["buckets"]]
