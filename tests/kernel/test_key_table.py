"""The table that gathers each key's values for a combiner."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from asyncmr.kernel import plain
from support.strategies import exactly, keys, numbers

ROOMY = 1 << 28


def drained(table):
    return [(key, list(values)) for key, values in table.drain()]


@given(
    some_keys=st.lists(keys, min_size=1, max_size=3),
    values=st.lists(numbers, max_size=10),
    tally=st.sampled_from([None, "sum", "count"]),
)
def test_both_tables_gather_the_same_values(compiled, some_keys, values, tally):
    pairs = list(zip(some_keys * 10, values, strict=False))

    def gathered(kernel):
        table = kernel.KeyTable(ROOMY, tally)
        return exactly([table.fill(pairs), drained(table), drained(table)])

    assert gathered(compiled) == gathered(plain)


@pytest.mark.parametrize("letter", "a\0\x7f\x80\u07ff\u0800\ud7ff\ud800\uffff\U0001f600", ids=ord)
def test_text_of_every_length_and_width_is_its_own_key(kernel, letter):
    class Text(str):
        """Takes the slow way in, and must meet the same entry."""

    texts = [letter * size + end for size in range(70) for end in ("", "b")]
    table = kernel.KeyTable(ROOMY)
    table.fill((key, text) for text in texts for key in (text, Text(text)))
    assert drained(table) == [(text, [text, text]) for text in texts]


@pytest.mark.parametrize("amount", [(1 << 62) - 1, 1 - (1 << 62), (1 << 63) - 1, 1 << 64])
def test_a_tally_never_wraps_around(kernel, amount):
    table = kernel.KeyTable(ROOMY, "sum")
    table.fill([("key", amount)] * 9)
    [(_, values)] = drained(table)
    assert sum(values) == 9 * amount


@pytest.mark.parametrize("capacity_bytes", [50_000, ROOMY])
@pytest.mark.parametrize("tally", [None, "sum", "count"])
def test_a_table_that_grows_or_fills_up_loses_nothing(kernel, tally, capacity_bytes):
    words = [f"word number {index * index % 3001}" for index in range(4000)]
    table, pairs = kernel.KeyTable(capacity_bytes, tally), ((word, 1) for word in words)
    counts, rounds, is_full = Counter(), 0, True
    while is_full:
        is_full, rounds = table.fill(pairs), rounds + 1
        counts.update({word: sum(values) for word, values in table.drain()})
    assert counts == Counter(words)
    assert (rounds == 1) == (capacity_bytes == ROOMY)


def test_values_outlive_their_table(kernel):
    table = kernel.KeyTable(ROOMY)
    table.fill(("key", "v" * size) for size in range(300))
    [(_, values)] = table.drain()
    table.fill([("other", "x" * 1000)])
    del table
    assert list(values) == ["v" * size for size in range(300)]


SPACES = [chr(code) for code in range(0x3001) if chr(code).isspace()]
PIECES = st.sampled_from(
    [*SPACES, " ", "a", "seven77", "b" * 15, "\0", "!", "\x7f", "é", "д", "😀"]
)
ASCII_PIECES = st.sampled_from([" ", "\t", "\x1f", "\x1b", "!", "a", "seven77", "b" * 15])


@given(
    lines=st.lists(st.one_of(st.lists(PIECES), st.lists(ASCII_PIECES)).map("".join)),
    tally=st.sampled_from([None, "sum", "count"]),
)
def test_words_are_counted_as_if_the_job_had_split_each_line(kernel, lines, tally):
    words = [word for line in lines for word in line.split()]
    applied = kernel.Applied(lambda _, line: kernel.Words(line), enumerate(lines))
    table, counts, pairs, is_full = (
        kernel.KeyTable(1, tally),
        Counter(),
        kernel.Chained([applied]),
        True,
    )
    while is_full:
        is_full = table.fill(pairs)
        counts.update({word: sum(values) for word, values in table.drain()})

    assert (counts, applied.pairs_out) == (Counter(words), len(words))
    assert [pair for line in lines for pair in kernel.Words(line)] == [(word, 1) for word in words]


def test_ones_keep_their_places_among_other_values(kernel):
    values = [1, 1, True, 1, 1.0, 2, 1]
    table = kernel.KeyTable(ROOMY)
    table.fill(kernel.Chained([[], [["key", 1]], (("key", value) for value in values)]))

    assert exactly(drained(table)) == exactly([("key", [1, *values])])
