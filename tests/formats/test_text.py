"""However a text file is cut, each line is read once, with its offset."""

import codecs
import io
import re
from itertools import pairwise
from unittest.mock import patch

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from asyncmr.base import limits
from asyncmr.base.errors import BadInput
from asyncmr.formats import Source, Text, lines
from asyncmr.formats.base import splitting_of
from support.strategies import strings_of

PIECES = "a", "é", "\n", "\r", "\r\n", "\x0c", "\x85", "\x1c", "long " * 9
unicode_texts = strings_of(*PIECES, "\u2028", "\u0a0d", "😀", "a\ufeff")


def read(data, encoding="utf-8", start=0, end=None):
    return list(
        Text().read(
            Source("/in/book.txt", io.BytesIO(data), start=start, end=end, encoding=encoding)
        )
    )


def read_in_splits(data, cuts, encoding="utf-8"):
    edges = pairwise([0, *sorted(cuts), len(data)])
    return [record for start, end in edges for record in read(data, encoding, start, end)]


def records_of(text, encoding, mark=b""):
    return [
        (line.start() and len(mark + text[: line.start()].encode(encoding)), line[1])
        for line in re.finditer(r"(?!\Z)([^\r\n]*)(\r\n|\r|\n|\Z)", text)
    ]


@settings(max_examples=200)
@given(
    file=st.tuples(unicode_texts, st.just("utf-8"), st.sampled_from([b"", codecs.BOM_UTF8]))
    | st.tuples(strings_of(*PIECES), st.just("latin-1"), st.just(b"")),
    read_bytes=st.sampled_from([1, 2, 3, 7, 1 << 20]),
    cuts=st.lists(st.integers(0, 1000), max_size=5),
)
def test_splits_together_hold_the_lines_of_the_whole_file(file, read_bytes, cuts):
    text, encoding, mark = file
    data, expected = mark + text.encode(encoding), records_of(*file)
    with patch.object(lines, "READ_BYTES", read_bytes):
        assert read(data, encoding) == expected
        assert read_in_splits(data, [cut % (len(data) + 1) for cut in cuts], encoding) == expected
        assert read_in_splits(data, range(len(data)), encoding) == expected


def test_a_crlf_stays_whole_when_the_search_for_a_line_start_pauses_inside_it():
    data = b"a" * (1 << 16) + b"\r\nb"
    for cut in 1, 2, 3:
        assert [offset for offset, _ in read_in_splits(data, [cut])] == [0, len(data) - 1]


@given(
    unicode_texts,
    st.sampled_from(["utf-16-le", "utf-16-be", "utf-32-le"]),
    st.sampled_from(["found by its mark", "named, with a mark", "named"]),
)
@example("", "utf-16-le", "named, with a mark")
def test_wide_text_is_read_whole_with_true_offsets(text, codec, order):
    mark = b"" if order == "named" else "\ufeff".encode(codec)
    encoding = codec[:6] if order == "found by its mark" else codec
    assert splitting_of(Text(), encoding) == "never"
    assert read(mark + text.encode(codec), encoding) == records_of(text, codec, mark)


def test_a_wide_reader_may_be_dropped_after_its_file_is_closed():
    with io.BytesIO("a\nb\n".encode("utf-16")) as file:
        records = lines.wide_lines(Source("/in/book.txt", file, encoding="utf-16"))
        assert next(records) == (0, "a\n")
    records.close()


@pytest.mark.parametrize(
    ("encoding", "splitting"),
    [
        ("utf-8", "anywhere"),
        ("UTF_8_SIG", "anywhere"),
        ("shift_jis", "anywhere"),
        ("ISO-2022-JP", "never"),
        ("utf7", "never"),
        ("cp037", "never"),
    ],
)
def test_text_is_cut_only_where_each_line_decodes_on_its_own(encoding, splitting):
    assert splitting_of(Text(), encoding) == splitting
    assert [line for _, line in read("a\r\nb".encode(encoding), encoding)] == ["a", "b"]


@pytest.mark.parametrize("mark", [b"", codecs.BOM_UTF8])
@pytest.mark.parametrize("before", [b"caf", "é\r\nline\ncaf".encode()])
def test_a_decoding_error_names_the_file_the_byte_and_the_option(mark, before):
    data = mark + before + b"\xe9\nmore\n"
    message = rf"/in/book.txt: byte {len(mark + before)} is not valid utf-8.*--encoding"
    for cut in range(len(data)):
        with pytest.raises(BadInput, match=message):
            read_in_splits(data, [cut])


def test_damaged_wide_text_names_the_file_and_the_option():
    with pytest.raises(BadInput, match=r"/in/book.txt is not valid utf-16.*encoding option"):
        read("one\ntwo\n".encode("utf-16")[:-1], "utf-16")


@pytest.mark.parametrize("codec", ["utf-16", "utf-16-le", "utf-16-be"])
def test_utf16_read_as_utf8_is_refused(codec):
    with pytest.raises(BadInput, match="--encoding utf-16"):
        read("some words\nand more\n".encode(codec))


def test_a_line_past_the_limit_is_refused_by_the_split_in_which_it_starts(monkeypatch):
    monkeypatch.setattr(limits, "RECORD_BYTES", 100)
    monkeypatch.setattr(lines, "READ_BYTES", 16)
    data = b"ok\n" + b"x" * 200_000 + b"\nok\n"
    with pytest.raises(BadInput, match="the record at byte 3 is longer"):
        read(data, end=10)
    assert read(data, start=10, end=len(data)) == [(200_004, "ok")]


def test_every_pair_is_written():
    file = io.BytesIO()
    Text().write(file, ((index, "v" * 9999) for index in range(60)))
    assert file.getvalue() == b"".join(b"%d\t%s\n" % (index, b"v" * 9999) for index in range(60))


def test_every_ending_can_be_turned_into_lf():
    assert lines.ended_by_lf(b"a\r\nb\r\rc\nd") == b"a\nb\n\nc\nd\n"
