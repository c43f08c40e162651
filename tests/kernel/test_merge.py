"""Merging runs, and cutting the result into groups."""

import random
from itertools import chain, islice
from operator import itemgetter

import pytest

from asyncmr.kernel import plain


def run_of(pairs, secondary=False):
    buffer = plain.SortBuffer(1 << 28, 1, secondary=secondary)
    buffer.fill(pairs)
    return [frame for _, frame in buffer.frames(0)]


def random_runs(seed):
    rng = random.Random(seed)
    words = ["p" * rng.randrange(12) + rng.choice(["", "\0", "a", "b"]) for _ in range(15)]
    return [
        [(rng.choice(words), (run, index)) for index in range(rng.choice([0, 1, 20]))]
        for run in range(seed)
    ]


@pytest.mark.parametrize("count", [0, 1, 2, 3, 7, 20])
def test_merged_runs_equal_one_stable_sort(kernel, count):
    runs = random_runs(count)
    framed = [
        [b"", *chain.from_iterable(run_of([pair]) for pair in sorted(run, key=itemgetter(0))), b""]
        for run in runs
    ]
    merger = kernel.Merger(framed)
    assert [frame for _, frame in iter(merger.take_frame, (0, b""))] == run_of(chain(*runs))
    assert merger.count == sum(map(len, runs))


@pytest.mark.parametrize("most", [0, 1, None])
def test_both_kernels_give_the_same_groups_however_much_is_read(compiled, most):
    runs = [run_of(run) for run in random_runs(9)]

    def grouped(kernel):
        groups = kernel.Groups(kernel.Merger(runs))
        return [(key, list(islice(values, most))) for key, values in groups], groups.heaviest

    assert grouped(compiled) == grouped(plain)


def test_both_kernels_end_frames_and_chunks_at_the_same_record(compiled):
    buffer = plain.SortBuffer(1 << 28, 1)
    chunk = b"".join(b"%d\t%s\n" % (index, b"v" * 20_000) for index in range(20))
    buffer.fill_lines(chunk, 0, b"\t", 1, False, lambda key: key[::-1])
    runs = [[frame for _, frame in buffer.frames(0)]] * 2

    def taken(kernel):
        merger = kernel.Merger(runs)
        return [merger.take_frame(), *iter(lambda: merger.take_lines(b"::"), b"")]

    assert len(taken(plain)) == 3
    assert taken(compiled) == taken(plain)


def test_lines_sorted_by_another_key_come_back_as_they_were(kernel):
    buffer = kernel.SortBuffer(1 << 20, 1)
    buffer.fill_lines(b"b\t1\n\t2\nC\t3\n", 0, b"\t", 1, False, lambda key: b"k" + key.lower())
    merger = kernel.Merger([[frame for _, frame in buffer.frames(0)]])
    assert merger.take_lines(b"=") == b"=2\nb=1\nC=3\n"


def test_a_secondary_sort_orders_the_values_within_a_group(kernel):
    first = run_of([(("a", 2), "a2"), (("a\0", 0), "nul"), ((1, 9), "19")], secondary=True)
    second = run_of([(("a", 1), "a1"), ((1.5, 0), "half"), ((1.0, 3), "13")], secondary=True)
    groups = kernel.Groups(kernel.Merger([first, second]), secondary=True)
    assert [(key, list(values)) for key, values in groups] == [
        (1, ["13", "19"]),
        (1.5, ["half"]),
        ("a", ["a1", "a2"]),
        ("a\0", ["nul"]),
    ]


def test_the_five_heaviest_groups_are_ranked(kernel):
    pairs = [(key, None) for key, count in enumerate([3, 1, 7, 2, 6, 4, 5]) for _ in range(count)]
    groups = kernel.Groups(kernel.Merger([run_of(pairs)]))
    list(groups)
    assert groups.heaviest == [(7, 2), (6, 4), (5, 6), (4, 5), (3, 0)]


def test_values_kept_past_their_group_are_an_error(kernel):
    for _, values in list(kernel.Groups(kernel.Merger([run_of([("a", 1), ("b", 2)])]))):
        with pytest.raises(RuntimeError, match=r"keep list\(values\)"):
            next(values)


def test_a_read_error_that_the_reducer_swallows_is_raised_again(kernel):
    def failing_run():
        yield from run_of([("a", 1), ("a", 2)])
        raise OSError("the disk is gone")

    merger = kernel.Merger([failing_run()])
    groups = kernel.Groups(merger)
    _, values = next(groups)
    for read in lambda: list(values), lambda: next(values), lambda: next(groups), merger.take_frame:
        with pytest.raises(OSError, match="the disk is gone"):
            read()
