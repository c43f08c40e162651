"""Sizes and durations as people write and read them."""

import pytest

from asyncmr.base.errors import InvalidRequest
from asyncmr.base.units import format_size, parse_duration, parse_size


@pytest.mark.parametrize(
    ("written", "size_bytes"),
    [
        (4096, 4096),
        ("4096", 4096),
        (" 12 b ", 12),
        ("64MB", 64_000_000),
        ("256MiB", 256 << 20),
        ("2k", 2048),
        ("1.5Gi", 3 << 29),
        ("1tb", 10**12),
        ("1.001KB", 1001),
        ("4.1MB", 4_100_000),
        ("9007199254740993", 9007199254740993),
    ],
)
def test_a_size_is_read_exactly(written, size_bytes):
    assert parse_size(written) == size_bytes


@pytest.mark.parametrize("written", ["", "MB", "-1", "1e3", "1.", "1XB", "1iB", "٣", "9" * 19])
def test_anything_else_is_refused_with_examples(written):
    with pytest.raises(InvalidRequest, match="256MiB"):
        parse_size(written)


def test_a_size_is_shown_in_its_largest_unit():
    shown = map(format_size, [1023, 1536, 5 << 30, 1 << 50])
    assert list(shown) == ["1023 B", "1.5 KiB", "5.0 GiB", "1024.0 TiB"]


@pytest.mark.parametrize(
    ("written", "seconds"), [("90", 90), ("1.5m", 90), ("2d", 172_800), ("10000000000", 1e10)]
)
def test_a_duration_is_read_in_seconds(written, seconds):
    assert parse_duration(written) == seconds
