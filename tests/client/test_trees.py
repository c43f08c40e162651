"""Directories of many small files, which travel in batches."""

import os
import random
from pathlib import Path

import pytest

import asyncmr
from asyncmr.wire import protocol
from support.waiting import until


def contents(top):
    return {str(p.relative_to(top)): p.is_file() and p.read_bytes() for p in top.rglob("*")}


@pytest.fixture
def tree(tmp_path):
    sizes = [0, 1, 1024, 1025, protocol.SMALL_BYTES, protocol.SMALL_BYTES + 1, *range(300)]
    top, generator = tmp_path / "in", random.Random(0)
    for folder in "empty", "_hidden/deep":
        (top / folder).mkdir(parents=True)
    for number, size in enumerate(sizes):
        folder = top / "_hidden/deep" if number % 50 == 0 else top
        (folder / f"{number} é%?#*").write_bytes(generator.randbytes(size))
    return top


@pytest.mark.parametrize("block_size", [None, 1024])
def test_a_tree_comes_back_as_it_went(client, home, tree, tmp_path, block_size):
    sent, received = [], []
    client.upload(tree, home, block_size=block_size, replication=2, on_bytes=sent.append)
    client.download(home, tmp_path / "out", merge=False, on_bytes=received.append)

    assert contents(tmp_path / "out") == contents(tree)
    assert sum(sent) == sum(received) == client.usage(home).size
    assert [len(block.workers) for block in client.stat(f"{home}/2 é%?#*").blocks] == [2]
    assert len(client.stat(f"{home}/3 é%?#*").blocks) == (2 if block_size else 1)


def test_a_client_of_another_protocol_sends_each_file_alone(client, home, tmp_path, monkeypatch):
    monkeypatch.setattr("asyncmr.client.trees._PROTOCOL", {protocol.VERSION_HEADER: "0"})
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a").write_text("a")

    client.upload(tmp_path / "in", home)
    client.download(home, tmp_path / "out", merge=False)

    assert contents(tmp_path / "out") == {"a": b"a"}


def test_a_file_in_the_way_is_named_and_kept_unless_it_is_overwritten(client, home, tmp_path):
    for name in "abc":
        (tmp_path / name).write_text("new")
    client.write(f"{home}/b", "old")

    with pytest.raises(asyncmr.AlreadyExists, match=f"{home}/b already exists"):
        client.upload(tmp_path, home)
    assert client.read(f"{home}/b") == b"old"

    client.upload(tmp_path, home, overwrite=True)
    client.restore(f"{home}/b", to=f"{home}/d")
    assert client.read(home) == b"newnewnewold"


@pytest.mark.slow
def test_damaged_replicas_are_passed_over_and_deleted_files_give_their_space_back(
    own, tree, tmp_path
):
    own.start(workers=2).client.upload(tree, "/t")
    for number, path in enumerate(sorted(own.folder.glob("w1/blocks/*/*"))):
        (path if number % 2 else Path(str(path).replace("/w1/", "/w2/"))).write_bytes(b"bad")

    own.client.download("/t", tmp_path / "out", merge=False)
    own.client.delete("/t", recursive=True, skip_trash=True)

    assert contents(tmp_path / "out") == contents(tree)
    until(lambda: not own.leftovers() and not any(map(os.listdir, own.folder.glob("*/journal"))))
