"""The rules that need no cluster: windows, seen files and the sizes of batches."""

import random
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

import asyncmr
from asyncmr.continuous.grid import Grid
from asyncmr.continuous.messages import Listing, Stamp
from asyncmr.continuous.pacing import Pace
from asyncmr.continuous.seen_files import FORGET_S, Seen, SeenFiles

TENTHS = st.integers(1, 50)


@given(TENTHS, TENTHS, st.integers(-(10**10), 2 * 10**10), st.sampled_from([0, 1e-6, -1e-6]))
def test_a_time_is_in_exactly_the_windows_that_cover_it(slide, more, tenths, off):
    window, time = slide + more - 1, tenths / 10 + off
    grid = Grid(window / 10, slide / 10)
    near = range((tenths - window) // slide * slide - slide, tenths + 2 * slide, slide)
    edges = [(float(Fraction(at, 10)), float(Fraction(at + window, 10))) for at in near]

    expected = [(start, end) for start, end in edges if start <= time < end]
    assert grid.windows(pane := grid.pane_of(time)) == expected
    assert grid.ends(pane) == (expected[0][1], expected[-1][1])


def listing(**identities):
    return Listing({path: Stamp(1, 0, own, own) for path, own in identities.items()})


def having_read(**identities):
    files = SeenFiles({})
    files.update(listing(**identities), None, 1)
    files.mark_read(list(files.waiting))
    return SeenFiles(files.unstored)


def test_rotated_files_are_known_under_their_new_names():
    files = having_read(log="first", log1="older")
    files.update(listing(log="second", log1="first", log2="older"), None, 2)

    assert list(files.waiting) == ["log"]


def test_a_file_that_is_being_rewritten_is_not_taken_for_a_new_one():
    files = having_read(log="first")
    files.update(Listing({}, unready=["log"]), None, 2)

    with pytest.raises(asyncmr.BadInput, match="has changed"):
        files.update(listing(log="second"), None, 3)


def test_a_file_is_forgotten_a_while_after_it_has_gone_but_not_while_all_have():
    files = having_read(a="a", b="b")
    for now in 2, 3 + FORGET_S:
        files.update(Listing({}), None, now)
    files.update(listing(a="a"), None, 4 + FORGET_S)

    assert not files.waiting and files.unstored["b"] is None


def test_a_file_that_goes_unread_is_reported_unless_it_was_renamed():
    files = SeenFiles({})
    files.update(listing(a="a", b="b"), None, 1)

    assert files.update(listing(c="a"), None, 2) == ["b"] and list(files.waiting) == ["c"]


@pytest.mark.parametrize(("is_committed", "lost"), [(False, ["a", "b"]), (True, ["b"])])
def test_a_file_that_goes_between_two_tries_of_a_batch_is_reported(is_committed, lost):
    files = SeenFiles({})
    files.update(listing(a="a", b="b"), None, 1)
    files.mark_read(["a"])
    stored = dict(files.unstored) if is_committed else {}
    for _ in range(2):
        files.rewind(stored)

    assert sorted(files.update(listing(), None, 2)) == lost


@pytest.mark.parametrize("meanwhile", [[{}], [{"log1": "first"}, {}]], ids=["deleted", "rotated"])
def test_the_name_of_a_file_that_went_during_a_fault_may_be_used_again(meanwhile):
    files = having_read(log="first")
    stored = {"log": Seen(listing(log="first").files["log"])}
    for identities in [*meanwhile, {"log": "second"}]:
        files.update(listing(**identities), None, 2)
        files.unstored = {}  # Taken for a commit that then fails.
        files.rewind(stored)

    assert list(files.waiting) == ["log"] and files.unstored["log"] != stored["log"]


@pytest.mark.parametrize("seed", range(20))
def test_each_file_is_committed_once_or_reported_however_commits_fail(seed):
    chance, files, stored = random.Random(seed), SeenFiles({}), {}
    present, made, committed, reported = {}, [], [], []
    for step in range(200):
        name, other = chance.sample("abcde", 2)
        if name not in present:
            present[name] = str(step)
            made.append(str(step))
        elif other not in present:
            present[other] = present.pop(name)
        else:
            del present[name]
        reported += files.update(listing(**present), None, 1)
        batch = {path: stamp for path, stamp in files.waiting.items() if chance.random() < 0.5}
        files.mark_read(batch)
        changes, files.unstored = files.unstored, {}
        outcome = chance.choice(["stored", "failed", "stored, but unanswered"])
        if outcome != "failed":
            stored = {path: seen for path, seen in (stored | changes).items() if seen}
            committed += [stamp.identity for stamp in batch.values()]
        if outcome != "stored":
            files.rewind(dict(stored))

    assert len(set(committed)) == len(committed)
    assert len(committed) + len(reported) + len(files.waiting) == len(made)


def test_batches_grow_step_by_step_and_shrink_at_once():
    pace = Pace(1000)
    pace.note(1000, 0.01, 0.01)
    pace.note(5, 0.01, 0.01)
    assert pace.most_size == 8000 and pace.is_light(8000)

    pace.note(8000, 40, 80)
    assert pace.most_size == 800 and not pace.is_light(51)
