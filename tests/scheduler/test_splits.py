"""Dividing input among map tasks."""

from itertools import accumulate, groupby, pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from asyncmr.base import limits
from asyncmr.base.errors import TooLarge
from asyncmr.base.limits import MIB
from asyncmr.scheduler.splits import count_reducers, make_splits, sample_slices
from asyncmr.wire.options import Settings
from asyncmr.wire.tasks import Block, File, StepPlan


def step(splitting="anywhere", **settings):
    return StepPlan(Settings(**settings), True, splitting)


@st.composite
def inputs(draw):
    files = []
    for index in range(draw(st.integers(0, 6))):
        sizes = draw(st.lists(st.integers(1, 2000) | st.integers(MIB, 20 * MIB), max_size=3))
        blocks = [Block("id", size) for size in sizes] if draw(st.booleans()) else []
        files.append(File(f"/{index}" + draw(st.sampled_from(["", "", ".gz"])), sum(sizes), blocks))
    return files


@given(
    inputs(),
    st.sampled_from(["anywhere", "never"]),
    st.none() | st.integers(MIB // 4, 50 * MIB),
    st.integers(1, 40),
)
def test_splits_cover_every_byte_once_and_in_order(files, splitting, split_size, slots):
    splits = make_splits(files, step(splitting, split_size=split_size), slots)
    assert all(splits)
    by_file = groupby((piece for split in splits for piece in split), lambda piece: piece.path)
    for file, (path, group) in zip(files, by_file, strict=True):
        pieces = list(group)
        assert (path, pieces[0].start, pieces[-1].end) == (file.path, 0, file.size)
        assert all(a.start < a.end == b.start < b.end for a, b in pairwise(pieces))
        if splitting == "never" or path.endswith(".gz"):
            assert len(pieces) == 1
        else:
            block_ends = accumulate(block.size for block in file.blocks)
            assert {*block_ends} <= {piece.end for piece in pieces}


@pytest.mark.parametrize("size", [0, 100, 50_000])
def test_small_files_are_packed_evenly_over_the_slots(size):
    splits = make_splits([File(f"/{index}", size) for index in range(1000)], step(), slots=4)
    assert list(map(len, splits)) == [250] * 4


def test_a_block_is_cut_evenly_when_slots_would_idle():
    file = File("/big", 64 * MIB, [Block("id", 64 * MIB)])
    assert [piece.size for [piece] in make_splits([file], step(), slots=8)] == [8 * MIB] * 8


@pytest.mark.parametrize(("rest", "expected"), [(3, [128, 131]), (20, [128, 128, 20])])
def test_a_short_last_block_gets_no_task_of_its_own(rest, expected):
    blocks = [Block("id", size * MIB) for size in (128, 128, rest)]
    file = File("/big", (256 + rest) * MIB, blocks, block_size=128 * MIB)
    sizes = [piece.size / MIB for [piece] in make_splits([file], step(), slots=2)]
    assert sizes == expected


def test_a_small_file_is_not_cut_for_the_sake_of_idle_slots():
    assert len(make_splits([File("/small", MIB)], step(), slots=64)) == 1


@pytest.mark.parametrize("files", [[File("/a", 1 << 50)], [File("/a", 6 * MIB)] * 2])
def test_too_many_splits_are_refused(monkeypatch, files):
    monkeypatch.setattr(limits, "TASKS_PER_STAGE", 10)
    with pytest.raises(TooLarge, match="raise split_size"):
        make_splits(files, step(split_size=MIB), slots=1)


@pytest.mark.parametrize(
    ("path", "size", "reducers"),
    [("/a", 0, 1), ("/a", 16 * MIB, 2), ("/a.gz", 6 * MIB, 3), ("/a", 2049 * MIB, 8)],
)
def test_reducers_grow_with_the_input_in_whole_waves(path, size, reducers):
    assert count_reducers([File(path, size)], slots=4) == reducers


def test_samples_are_spread_evenly_across_files():
    files = [File("/a", 150 * MIB + 5), File("/b", 50 * MIB - 5)]
    windows = sample_slices(files, step(), partitions=4)
    starts = [window.start + (window.path == "/b") * files[0].size for window in windows]
    assert starts == list(range(0, 200 * MIB, MIB))
