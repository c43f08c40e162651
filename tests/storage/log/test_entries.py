"""A segment that is cut or damaged at any byte gives only whole entries, and tells which it was."""

import pytest

from asyncmr.base.errors import DataLost
from asyncmr.storage.log import entries

SEGMENT = "5" * 32
PAYLOADS = [b"first", b"", b"AML\1 looks like a mark", b"last"]


def written():
    data, ends = b"", [0]
    for payload in PAYLOADS:
        data += entries.entry(SEGMENT, len(data), payload)
        ends.append(len(data))
    return data, ends


def test_a_torn_end_is_no_damage():
    data, ends = written()

    for cut in range(len(data) + 1):
        whole = max(end for end in ends if end <= cut)
        assert entries.good_prefix(SEGMENT, data[:cut]) == (whole, False)
    assert list(entries.payloads(SEGMENT, data)) == PAYLOADS


def test_a_changed_byte_before_the_last_entry_is_damage():
    data, ends = written()

    for at in range(len(data)):
        changed = data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]
        whole = max(end for end in ends if end <= at)
        assert entries.good_prefix(SEGMENT, changed) == (whole, at < ends[-2])
        with pytest.raises(DataLost):
            list(entries.payloads(SEGMENT, changed))


def test_the_entries_of_another_segment_do_not_count():
    assert entries.good_prefix("6" * 32, written()[0]) == (0, False)
