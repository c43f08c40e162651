"""Answers Solr's `select`."""

import fnmatch
import re
from datetime import UTC, date, datetime
from typing import Any

from msgspec.structs import replace

from asyncmr.base.errors import BadQuery, InvalidRequest
from asyncmr.coordinator.routes.solr.parameters import Parameters
from asyncmr.search.access import IndexAccess
from asyncmr.search.api import EVERYTHING, ID, MARK_END, MARK_START, Found, Hit, Search, facet_text
from asyncmr.wire.options import checked

_PLAIN_NAME = re.compile(r"[^()\[\]:{}]+")
# What would change its meaning if the query were taken as plain words.
_OPERATOR = re.compile(r'(^|[\s(])[-+!]\S|\b(AND|OR|NOT)\b|&&|\|\||:\S|".*"|[*~^]|\{!', re.DOTALL)
_TAG = re.compile(f"{MARK_START}|{MARK_END}")


class Select:
    def __init__(self, parameters: Parameters, index: IndexAccess) -> None:
        self._index = index
        self._is_forgiving = parameters.choice("defType", "lucene", "edismax") == "edismax"
        self._shown = parameters.names("fl") or ["*"]
        for name in (name for name in self._shown if not _PLAIN_NAME.fullmatch(name)):
            raise InvalidRequest(f"fl takes the names of fields, and not {name!r:.80}")
        wanted: dict[str, Any] = self._query(parameters) | {
            "filter": [each for each in parameters.all("fq") if each.strip()],
            "sort": [key for key in parameters.text("sort").split(",") if key.strip()],
            "offset": parameters.number("start", 0),
            "limit": parameters.number("rows", 10),
            "cursor": parameters.text("cursorMark") or None,
        }
        wanted |= self._faceting(parameters) | self._highlighting(parameters, wanted["fields"])
        parameters.check_all_used()
        self._search = checked(wanted, Search)

    def _query(self, parameters: Parameters) -> dict[str, Any]:
        query, fields, tie = parameters.text("q").strip(), parameters.names("df"), 0.0
        if self._is_forgiving:
            query = query or parameters.text("q.alt")
            fields, tie = parameters.names("qf") or fields, parameters.number("tie", 0, float)
        parameters.discard("q.alt")
        operator = parameters.choice("q.op", "OR", "AND")
        syntax = "lucene" if query else "plain"  # Solr finds nothing for no query.
        return {
            "query": query,
            "syntax": syntax,
            "fields": fields or None,
            "tie": tie,
            "operator": operator,
        }

    def _faceting(self, parameters: Parameters) -> dict[str, Any]:
        self._has_facets = parameters.flag("facet")
        if not self._has_facets:
            parameters.discard_under("facet.")
        self._facet_limit = limit = parameters.number("facet.limit", 100)
        self._least_count = parameters.number("facet.mincount", 0)
        orders = ("count", "index") if limit > 0 else ("index", "count")
        self._facet_order = parameters.choice("facet.sort", *orders)
        return {"facets": list(dict.fromkeys(parameters.all("facet.field")))}

    def _highlighting(self, parameters: Parameters, searched: list[str] | None) -> dict[str, Any]:
        self._has_highlights = parameters.flag("hl")
        if not self._has_highlights:
            parameters.discard_under("hl.")
            return {}
        parameters.flag("hl.requireFieldMatch")
        self._tags = {
            own: parameters.text(f"hl.tag.{side}", parameters.text(f"hl.simple.{side}", own))
            for own, side in ((MARK_START, "pre"), (MARK_END, "post"))
        }
        named = parameters.names("hl.fl") or [name.partition("^")[0] for name in searched or ["*"]]
        return {
            "highlight": named,
            "fragments": parameters.number("hl.snippets", 1),
            "fragment_size": parameters.number("hl.fragsize", 100),
        }

    async def _with_highlighted_fields(self) -> Search:
        if not any("*" in name for name in self._search.highlight):
            return self._search
        texts = [field.name for field in (await self._index.fields()).texts]
        found = (fnmatch.filter(texts, n) if "*" in n else [n] for n in self._search.highlight)
        return replace(self._search, highlight=[name for names in found for name in names])

    async def answer(self) -> dict[str, Any]:
        index, search = self._index, await self._with_highlighted_fields()
        try:
            found = await index.search(search)
        except BadQuery:
            if not self._is_forgiving or _OPERATOR.search(search.query):
                raise
            found = await index.search(replace(search, syntax="plain"))
        listed: dict[str, Any] = {
            "numFound": found.total,
            "start": search.offset,
            "numFoundExact": True,
        }
        if "score" in self._shown and found.hits:
            listed["maxScore"] = max(hit.score for hit in found.hits)
        answer: dict[str, Any] = {
            "response": listed | {"docs": list(map(self._document, found.hits))}
        }
        if search.cursor:  # Solr marks the end by giving the same cursor back.
            answer["nextCursorMark"] = found.next or search.cursor
        if self._has_facets:
            answer["facet_counts"] = {"facet_fields": await self._facets(found)} | {
                f"facet_{kind}": {} for kind in ("queries", "ranges", "intervals", "heatmaps")
            }
        if self._has_highlights:
            answer["highlighting"] = {hit.id: self._highlights(hit) for hit in found.hits}
        return answer

    def _document(self, hit: Hit) -> dict[str, Any]:
        whole = {ID: hit.id} | hit.fields | {ID: hit.id}
        shown = {
            n: _as_solr(v)
            for n, v in whole.items()
            if any(fnmatch.fnmatchcase(n, p) for p in self._shown)
        }
        return {"score": hit.score} | shown if "score" in self._shown else shown

    def _highlights(self, hit: Hit) -> dict[str, list[str]]:
        """A document's own < is escaped, so every tag is ours."""
        return {
            name: [_TAG.sub(lambda tag: self._tags[tag[0]], fragment) for fragment in fragments]
            for name, fragments in hit.highlights.items()
        }

    async def _facets(self, found: Found) -> dict[str, list[Any]]:
        """By default Solr also lists the values that no hit has, except for numbers and dates."""
        limit, facets = self._facet_limit if self._facet_limit >= 0 else None, found.facets
        short = [
            name
            for name, counts in facets.items()
            if limit is None or len(counts) < limit or self._facet_order == "index"
        ] * (self._least_count <= 0)
        if short:
            fields = await self._index.fields()
            short = [name for name in short if fields.get(name).type in ("keyword", "bool")]
        everywhere = (
            await self._index.search(Search(query=EVERYTHING, limit=0, facets=short))
            if short
            else None
        )
        answer = {}
        for name, counts in facets.items():
            zeros = dict.fromkeys(everywhere.facets.get(name, ()), 0) if everywhere else {}
            items = sorted(
                item for item in (zeros | counts).items() if item[1] >= self._least_count
            )
            if self._facet_order == "count":
                items.sort(key=lambda item: -item[1])
            answer[name] = [part for value, n in items[:limit] for part in (facet_text(value), n)]
        return answer


def _as_solr(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return list(map(_as_solr, value))
    if isinstance(value, datetime):
        return facet_text(value.replace(tzinfo=value.tzinfo or UTC).astimezone(UTC))
    return f"{value}T00:00:00Z" if isinstance(value, date) else value
