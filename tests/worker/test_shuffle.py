"""Sorted runs on disk: what was written is read back, or the damage is noticed."""

import io
import random

import msgpack
import pytest
import xxhash

from asyncmr.worker import shuffle
from asyncmr.worker.shuffle import DamagedRun, Segment

PARTITIONS = [[(2, b"first"), (1, b"second")], [], [(3, b"third")]]
FRAMES = [[frame for _, frame in partition] for partition in PARTITIONS]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "map.out"


def stream_of(frames):
    file = io.BytesIO()
    shuffle.write_partition(file, frames)
    return file.getvalue()


def read_stream(path, data):
    path.write_bytes(data)
    return list(shuffle.read_partition(Segment(path, 0, len(data), "the-map")))


def read_output(path, partition):
    return list(shuffle.read_partition(shuffle.find_partition(path, partition, "the-map")))


def changed(data, place, byte):
    return data[:place] + bytes([byte]) + data[place + 1 :]


def test_a_bare_unpacker_reads_a_partition():
    assert list(msgpack.Unpacker(io.BytesIO(stream_of(PARTITIONS[0])))) == [
        {"format": "asyncmr.shuffle", "version": 1},
        [2, xxhash.xxh3_64_intdigest(b"first", seed=0), b"first"],
        [1, xxhash.xxh3_64_intdigest(b"second", seed=1), b"second"],
        {"frames": 2, "records": 3},
    ]


def test_an_output_is_its_partitions_and_then_their_index(path):
    shuffle.write_output(path, PARTITIONS)
    a, b, c = map(stream_of, PARTITIONS)
    index = 0, len(a), len(a + b), len(a + b + c), 3
    assert path.read_bytes() == a + b + c + b"".join(number.to_bytes(8) for number in index)
    assert [read_output(path, partition) for partition in range(3)] == FRAMES


def test_frames_larger_than_one_read_come_back_whole(path):
    frames = [random.Random(size).randbytes(size) for size in (1, 2_000_000, 300_000)]
    assert read_stream(path, stream_of((1, frame) for frame in frames)) == frames


def test_a_stream_cut_at_any_byte_is_damaged_and_blames_its_map(path):
    data = stream_of(PARTITIONS[0])
    for size in range(len(data)):
        with pytest.raises(DamagedRun) as raised:
            read_stream(path, data[:size])
        assert raised.value.attempt == "the-map"


def test_a_stream_with_any_bit_flipped_is_damaged(path):
    data = stream_of(PARTITIONS[0])
    for place, byte in enumerate(data):
        for mask in 1, 2, 4, 8, 16, 32, 64, 128, 255:
            with pytest.raises(DamagedRun):
                read_stream(path, changed(data, place, byte ^ mask))


def test_frames_that_change_places_are_damaged(path):
    header, first, second, trailer = msgpack.Unpacker(io.BytesIO(stream_of(PARTITIONS[0])))
    with pytest.raises(DamagedRun, match="checksum"):
        read_stream(path, b"".join(map(msgpack.packb, [header, second, first, trailer])))


def test_an_output_cut_at_any_byte_is_damaged(path):
    shuffle.write_output(path, PARTITIONS)
    data = path.read_bytes()
    for size in range(len(data)):
        path.write_bytes(data[:size])
        with pytest.raises(DamagedRun):
            read_output(path, 0)


@pytest.mark.parametrize("entry", range(5))
def test_a_damaged_index_never_gives_another_partition(path, entry):
    shuffle.write_output(path, PARTITIONS)
    data = path.read_bytes()
    for byte in range(256):
        path.write_bytes(changed(data, len(data) - 1 - 8 * entry, byte))
        for partition, frames in enumerate(FRAMES):
            try:
                assert read_output(path, partition) == frames
            except DamagedRun:
                continue


def test_a_missing_file_or_partition_is_damage(path):
    with pytest.raises(DamagedRun, match="the-map"):
        read_output(path, 0)
    shuffle.write_output(path, PARTITIONS)
    for partition in -1, 3:
        with pytest.raises(DamagedRun):
            read_output(path, partition)


def test_the_digest_follows_the_records_and_their_partitions(path):
    one, two = (1, b"one"), (1, b"two")
    outputs = [[one], [two]], [[two], [one]], [[one], []], [[], [one]], [[one], [two]]
    digests = [shuffle.write_output(path, partitions) for partitions in outputs]
    assert digests[0] == digests[-1]
    assert len(set(digests)) == 4
