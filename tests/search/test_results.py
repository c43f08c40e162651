"""Ranking, sorting, paging, facets and highlights."""

from collections import Counter
from datetime import UTC, datetime
from random import Random

import pytest

import asyncmr
from support.books import ids

WORDS = [f"w{number}" for number in range(300)]


def corpus(count, seed=0):
    random = Random(seed)
    weights = [1 / (1 + rank) for rank in range(len(WORDS))]
    return {
        f"d{number}": {
            "body": " ".join(random.choices(WORDS, weights, k=random.randint(3, 40))),
            "kind": random.choice([None, "", "a", "a\0", "é", ["z", "a"]]),
            "n": random.choice([None, -(1 << 63), 0, 1, [5, 0]]),
            "x": random.choice([None, -0.0, 0.0, 0.1, random.random()]),
        }
        for number in range(count)
    }


def filled(new_index, documents, shards):
    index = new_index(
        fields={"body": "text", "kind": "keyword", "n": "int", "x": "float"}, shards=shards
    )
    for part in range(3):  # Each is a segment.
        index.add(list(documents.items())[part::3])
        index.refresh()
    return index


def test_the_number_of_shards_hardly_changes_the_top_ten(new_index):
    documents, random = corpus(3000), Random(1)
    one, five = (filled(new_index, documents, shards) for shards in (1, 5))
    queries = [" ".join(random.sample(WORDS, 3)) for _ in range(40)]

    tops = [
        [{h.id for h in index.search(q, cursor="*").hits} for index in (one, five)] for q in queries
    ]
    assert sum(len(first & second) for first, second in tops) >= 0.95 * 10 * len(queries)


def sorted_plainly(hits, sort):
    """By stable sorts, from the last key to the first. Those without a value come last."""

    def value(hit, name):
        found = {"id": hit.id, "score": hit.score, **hit.fields}[name]
        return found[0] if isinstance(found, list) else found

    hits = sorted(hits, key=lambda hit: hit.id)
    for name, way in (key.split() for key in reversed(sort)):
        present = [hit for hit in hits if value(hit, name) is not None]
        present.sort(key=lambda hit, name=name: value(hit, name), reverse=way == "desc")
        hits = present + [hit for hit in hits if value(hit, name) is None]
    return [hit.id for hit in hits]


@pytest.mark.parametrize("shards", [1, 3])
def test_pages_by_cursor_or_offset_give_every_hit_once_and_in_order(new_index, shards):
    index, random = filled(new_index, corpus(150), shards), Random(shards)
    keys = [f"{name} {way}" for name in ("kind", "n", "x", "id") for way in ("asc", "desc")]
    for _ in range(25):
        query = random.choice(["*:*", "w0", "w1 w5", "n:[0 TO 9]", "kind:a OR n:1", "w1*"])
        chosen = random.sample([*keys, "score desc", "score desc"], random.randint(0, 3))
        sort, limit = list({key.split()[0]: key for key in chosen}.values()), random.choice([3, 20])
        expected = sorted_plainly(index.search(query, limit=200).hits, sort or ["score desc"])

        found, cursor = [], "*"
        while cursor:
            page = index.search(query, sort=sort, limit=limit, cursor=cursor)
            found, cursor = found + [hit.id for hit in page.hits], page.next
        assert found == expected, (query, sort)
        page = index.search(query, sort=sort or "score", offset=7, limit=limit)
        assert [hit.id for hit in page.hits] == expected[7 : 7 + limit] and page.hits[0].fields


def test_facets_and_totals_are_exact_after_deletes(new_index):
    index = filled(new_index, documents := corpus(500), 3)
    index.delete([documents.popitem()[0] for _ in range(100)])
    index.refresh()
    matching = [fields for fields in documents.values() if "w2" in fields["body"].split()]

    found = index.search("w2", limit=0, facets=["kind", "n", "x"])
    assert (found.total, found.hits) == (len(matching), [])
    for name, counts in found.facets.items():
        values = (own if isinstance(own := fields[name], list) else [own] for fields in matching)
        assert counts == Counter(value for own in values for value in own if value is not None)
        assert list(counts.values()) == sorted(counts.values(), reverse=True)


def test_a_facet_has_values_of_its_fields_type(books):
    facets = books.search(facets=["sold", "added", "year"], facet_limit=2).facets

    assert repr(facets) == repr(
        {
            "sold": {False: 1, True: 1},
            "added": {datetime(2024, 1, 2, 3, 4, 5, tzinfo=UTC): 1},
            "year": {1900: 2, -5: 1},
        }
    )


@pytest.mark.parametrize(
    ("wanted", "complaint"),
    [
        ({"sort": "title"}, "cannot be sorted by"),
        ({"sort": "yaer desc"}, "no field 'yaer'"),
        ({"facets": "body"}, "cannot be a facet"),
        ({"highlight": "year"}, "cannot be highlighted"),
        ({"fields": "nowhere^2"}, "no field 'nowhere'"),
        ({"cursor": "nonsense"}, "a cursor is"),
        ({"limit": -1}, "limit"),
    ],
)
def test_a_bad_argument_is_refused(books, wanted, complaint):
    with pytest.raises(asyncmr.InvalidRequest, match=complaint):
        books.search("hadoop", **wanted)


def test_a_cursor_belongs_to_its_sort(books):
    first = books.search(sort="-year", limit=2, cursor="*")

    assert ids(first) + ids(books.search(sort="year desc", cursor=first.next)) == "beacd"
    with pytest.raises(asyncmr.InvalidRequest, match="the same sort"):
        books.search(sort="year", cursor=first.next)


@pytest.mark.parametrize(
    ("query", "field", "fragment"),
    [
        ("title:run", "title", "The <em>Running</em> of the Bulls"),
        ("title:runner", "title", "A <em>runner</em>&#x27;s bull"),
        (
            '"runs on" -small many^2',
            "body",
            "Hadoop <em>runs</em> <em>on</em> <em>many</em> machines",
        ),
        ("id:a AND (had* machnes~1)", "body", "<em>Hadoop</em> runs on many <em>machines</em>"),
        ("本地化", "body", "数据<em>本地化</em>优化 with Spark"),
        (
            "본지 full",
            "body",
            "日本語のテキスト、한국어를 검색 &lt;b&gt;<em>본지</em>&lt;/b&gt;，"
            "化学 &amp; <em>ＦＵＬＬ</em> width",
        ),
        ('tags:"Big Data"', "tags", "<em>Big Data</em>"),
    ],
)
def test_highlights_mark_the_matches_and_escape_the_rest(books, query, field, fragment):
    assert books.search(query, highlight=[field]).hits[0].highlights == {field: [fragment]}


def test_a_long_text_gives_short_fragments_of_whole_words(index):
    index.add({"a": {"body": ("filler " * 100 + "needle ") * 5}})
    index.refresh()

    fragments = index.search("needle", highlight="body").hits[0].highlights["body"]
    assert len(fragments) == 3 and all(100 < len(each) < 170 for each in fragments)
    assert {word for each in fragments for word in each.split()} == {"filler", "<em>needle</em>"}
