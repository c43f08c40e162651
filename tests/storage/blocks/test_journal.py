"""Small replicas are durable through the journal, before their own files are synced."""

import errno
import os
from pathlib import Path

import pytest

from asyncmr.base import durable
from asyncmr.storage.blocks import block_file, journal
from asyncmr.wire.protocol import SmallBlock


def small(letter):
    name, data = letter * 32, letter.encode() * 10
    return SmallBlock(name, data, block_file.checksum(name, 0, data))


A, B, C = map(small, "abc")


def opened(folder):
    (folder / "blocks").mkdir(exist_ok=True)
    found = journal.Journal(folder)
    found.recover()
    return found


def file_of(folder, block):
    return Path(block_file.path_in(folder, block.id))


def stored(folder):
    return [block_file.read_chunk(path, 0)[0] for path in sorted(folder.glob("blocks/*/*"))]


def test_files_that_a_power_cut_lost_or_tore_are_written_again(tmp_path):
    opened(tmp_path).store([A, B, C])
    file_of(tmp_path, A).unlink()
    file_of(tmp_path, A).parent.rmdir()
    file_of(tmp_path, B).write_bytes(b"")
    file_of(tmp_path, C).write_bytes(bytes(10) + file_of(tmp_path, C).read_bytes()[10:])

    opened(tmp_path)

    assert stored(tmp_path) == [A.data, B.data, C.data]


@pytest.mark.parametrize("filler", [b"", b"\0"])
def test_a_journal_that_is_cut_at_any_byte_gives_its_whole_records(tmp_path, filler):
    opened(tmp_path).store([A, B])
    whole = (tmp_path / "journal/1").read_bytes()
    for size in range(len(whole) + 1):
        for path in tmp_path.glob("blocks/*/*"):
            path.unlink()
        (tmp_path / "journal/1").write_bytes(whole[:size] + filler * (len(whole) - size))

        opened(tmp_path)

        assert stored(tmp_path) == [A.data, B.data][: 2 * size // len(whole)]


def test_the_journal_goes_only_after_its_files_are_synced_even_across_a_restart(
    tmp_path, monkeypatch
):
    opened(tmp_path).store([A, B])
    restarted, synced_in_time = opened(tmp_path), set()
    file_of(tmp_path, B).unlink()
    monkeypatch.setattr(
        durable, "sync", lambda path: os.listdir(tmp_path / "journal") and synced_in_time.add(path)
    )

    restarted.checkpoint()

    file = file_of(tmp_path, A)
    assert synced_in_time >= {str(file), str(file.parent), str(file.parent.parent)}
    assert not os.listdir(tmp_path / "journal")


def test_a_write_after_one_that_found_the_disk_full_can_be_recovered(tmp_path, monkeypatch):
    def write_half(descriptor, data, write=os.write):
        write(descriptor, data[: len(data) // 2])
        raise OSError(errno.ENOSPC, "full")

    first = opened(tmp_path)
    with monkeypatch.context() as patch, pytest.raises(OSError, match="full"):
        patch.setattr(os, "write", write_half)
        first.store([A])
    first.store([B])
    file_of(tmp_path, B).unlink()

    opened(tmp_path)

    assert stored(tmp_path) == [B.data]
