"""What each part of the query syntax finds, and how mistakes are reported."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import asyncmr
from support.books import ids

FINDS = {
    "*:*": "abcde",
    "hadoop": "ab",
    "HADOOP spark": "abc",
    "title:runs": "a",
    "title:bull": "ab",
    "title:runner": "b",
    "body:run": "b",
    "title:the": "",
    "title:(the AND bulls)": "ab",
    '"great expectations"': "c",
    'title:"running of the bulls"': "a",
    'title:"running bulls"': "",
    '"many machines"': "a",
    '"many machines"~1': "ab",
    "hadoop AND small": "b",
    "hadoop && small": "b",
    "hadoop&&small": "b",
    "small || spark": "bc",
    "hadoop NOT small": "a",
    "hadoop !small": "a",
    "+hadoop -small spark": "a",
    "hadoop AND small OR spark": "b",
    "(hadoop AND small) OR spark": "bc",
    "-hadoop": "cde",
    "great AND (-spark)": "d",
    "had*": "ab",
    "H?do*p": "ab",
    "*chines": "ab",
    "hadop~1": "ab",
    "hdaop~1": "",
    "hdaoop~": "ab",
    "3.14": "b",
    "14.3": "",
    "fi-spark": "bc",
    "hadoop - spark": "abc",
    "year:1900": "be",
    "year:\\-5": "c",
    "year:[1800 TO 1900]": "abe",
    "year:{1861 TO 1900]": "be",
    "year:[* TO 1900}": "ac",
    "year:(1861 1900)": "abe",
    "price:[-1 TO 2.4]": "b",
    "sold:false": "b",
    "added:[2024-01-02 TO 2024-01-02T04:04:05+01:00]": "a",
    'added:"2024-01-02T03:04:05Z"': "a",
    'tags:"Big Data"': "a",
    "tags:Big\\ D*": "a",
    "tags:big": "",
    "tags:[new TO old}": "d",
    "tags:*": "abd",
    "-title:*": "e",
    "-year:[* TO *]": "d",
    "id:(a c)": "ac",
    "本地化": "c",
    "本地": "cd",
    "本地*": "cd",
    "优化with": "c",
    "テキスト": "e",
    "한국어": "e",
    "지化": "",
    "full": "e",
    "the AND bulls": "ab",
}


def test_each_query_finds_its_documents(books):
    found = {query: ids(books.search(query, sort="id")) for query in FINDS}

    assert found == FINDS


MISTAKES = {
    "": (1, "a term is expected"),
    "hadoop AND": (11, "a term is expected"),
    "OR hadoop": (1, "a term is expected"),
    "a (b": (3, "not closed"),
    "a b)": (4, "closes nothing"),
    "()": (2, "a term is expected"),
    'a "b': (3, "not closed"),
    "a titel:b": (3, "no field 'titel'"),
    "note:hadoop": (1, "no field 'note'"),
    "year:soon": (1, "whole number"),
    "year:1.5": (1, "whole number"),
    "year:19*": (1, "no wildcard"),
    "year:-5": (6, "for a minus"),
    "year:[1 2]": (6, "LOW TO HIGH"),
    "added:[NOW-1DAY TO *]": (1, "a date or a time"),
    '"many many"~1': (1, "a word twice"),
    "本*化": (1, "one word"),
    "हिन्*": (1, "one word"),
    "a {!tag=a}b": (3, "local parameters"),
    "a:b:c": (4, "for a colon"),
    "/had.*/": (1, "regular expressions"),
    "a^": (2, "takes a number"),
    "a~3": (2, "0, 1 or 2"),
    "wi-f*": (1, "one word"),
    "a\\": (2, "a term is expected"),
}


def test_a_mistake_is_pointed_at(books):
    for query, (position, problem) in MISTAKES.items():
        with pytest.raises(asyncmr.InvalidRequest, match=f"at position {position}: .*{problem}"):
            books.search(query)


@settings(max_examples=150)
@given(st.text() | st.text('ab 1()[]{}"\\:^~*?+-!&|/本\ud800') | st.sampled_from(list(MISTAKES)))
def test_plain_text_never_fails_and_no_query_breaks_a_shard(books, text):
    assert books.search(text, syntax="plain", fields=["title", "tags", "year"], highlight="title")
    try:
        books.search(text, highlight=["body", "tags"])
    except asyncmr.InvalidRequest as error:
        assert "bad query" in str(error) or "UTF-8" in str(error)


def test_plain_text_is_only_words(books):
    assert ids(books.search('-hadoop AND "(spark', syntax="plain", sort="id")) == "abc"
    assert ids(books.search("small, hadoop?", syntax="plain", operator="AND")) == "b"
    assert books.search("spark " + " ".join(map(str, range(20, 50_000))), syntax="plain").total == 1


def test_fields_and_boosts_decide_the_order_and_filters_do_not(books):
    assert ids(books.search("bulls spark", fields=["title^10", "body"]))[2] == "c"
    assert ids(books.search("bulls spark", fields=["title", "body^10"]))[0] == "c"
    assert ids(books.search("hadoop spark^0.01"))[2] == "c"

    scores = {hit.id: hit.score for hit in books.search("hadoop").hits}
    [hit] = books.search("hadoop", filter=["tags:old", "-sold:true"]).hits
    assert (hit.id, hit.score) == ("b", scores["b"])


def test_a_search_past_a_limit_is_refused(books, new_index):
    for query, complaint in ("(" * 40 + "a" + ")" * 40, "deep"), ("a " * 3000, "clauses"):
        with pytest.raises(asyncmr.TooLarge, match=complaint):
            books.search(query)
    with pytest.raises(asyncmr.TooLarge, match="was stopped after"):
        books.search(" ".join(f"word{n}~" for n in range(1000)), timeout=0.001)
    with pytest.raises(asyncmr.InvalidRequest, match="go on with a cursor"):
        books.search(offset=9999)


def test_a_wildcard_or_a_facet_over_too_many_terms_is_refused(new_index):
    index = new_index(fields={"word": "keyword"})
    index.add({"a": {"word": [f"w{number}" for number in range(100_001)]}})
    index.refresh()

    assert index.search("word:w9*").total == 1
    with pytest.raises(asyncmr.TooLarge, match="spell out more"):
        index.search("word:w*")
    with pytest.raises(asyncmr.TooLarge, match="the facet word has over"):
        index.search(facets=["word"])


def test_a_stop_word_of_one_field_is_not_required_of_the_others(new_index):
    index = new_index(fields={"any": "text", "en": "text:en"})
    index.add({"a": {"en": "old ship"}, "b": {"any": "the boat"}})
    index.refresh()

    for query, syntax in ("the old ship", "lucene"), ("the-ship", "lucene"), ("the ship", "plain"):
        assert ids(index.search(query, syntax=syntax, operator="AND")) == "a"
    assert ids(index.search("+the")) == "b"


def test_letter_case_never_matters_and_a_phrase_stays_within_a_value(new_index):
    index = new_index(fields={"any": "text", "tr": "text:tr"})
    index.add({"a": {"any": ["İstanbul ΟΔΟΣ old", "ship"], "tr": "ISPARTA"}})
    index.refresh()

    for query in "istanbul", "İST*", "οδος", "*ΔΟΣ", "tr:ısparta", "tr:ISP*", "old AND ship":
        assert index.search(query).total == 1, query
    assert not index.search('"old ship"~50').total
