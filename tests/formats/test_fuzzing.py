"""Whatever the bytes, a parser of ours answers or raises its own error. EXAMPLES=N tries more."""

import io
import os
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import asyncmr
from asyncmr.base import compression, globs, paths
from asyncmr.base.units import parse_size
from asyncmr.formats import Source
from asyncmr.formats.registry import BY_NAME
from asyncmr.storage.blocks import block_file
from asyncmr.wire import web
from asyncmr.wire.api import JobRequest
from asyncmr.wire.options import OPTION_NAMES, checked
from support.strategies import damaged, strings_of

fuzz = settings(max_examples=int(os.environ.get("EXAMPLES") or 200))
BLOCK = "ab" * 16
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=6),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner),
    max_leaves=3,
)


@fuzz
@given(strings_of("/", ".", "..", "a", "\0", "é", "\udc80", " ", "{", "}", ",", "*"))
def test_a_path_is_refused_or_stays_under_the_root(path):
    with suppress(asyncmr.InvalidRequest):
        for choice in map(paths.normalize, globs.expand_braces(path)):
            assert choice == os.path.normpath(choice) == paths.normalize(choice)


@fuzz
@given(strings_of("1", "0", ".", " ", "k", "M", "i", "B", "-", "e", "٣"))
def test_a_size_is_refused_or_a_natural_number(text):
    with suppress(asyncmr.InvalidRequest):
        assert parse_size(text) >= 0


@fuzz
@given(st.dictionaries(st.sampled_from([*OPTION_NAMES, "input", "job"]), json_values, max_size=2))
@pytest.mark.slow
def test_a_request_is_refused_or_has_an_input(fields):
    with suppress(asyncmr.InvalidRequest):
        assert checked({"job": "sort", "input": "/"} | fields, JobRequest).inputs()


@fuzz
@given(damaged(st.just(b'{"job": "sort", "input": ["/a"], "memory": "1MB", "params": {"a": 1}}')))
def test_a_body_is_refused_or_has_an_input(body):
    with suppress(asyncmr.InvalidRequest):
        assert web.parse(body, JobRequest).inputs()


@fuzz
@given(st.data())
def test_a_replica_gives_its_own_bytes_or_none(tmp_path, data):
    content = b"the bytes of a block"
    whole = content + block_file.footer([block_file.checksum(BLOCK, 0, content)], len(content))
    (tmp_path / BLOCK).write_bytes(data.draw(damaged(st.just(whole))))

    with suppress(block_file.Damaged):
        assert block_file.read_chunk(tmp_path / BLOCK, 0)[0] == content


@fuzz
@given(st.sampled_from(sorted(BY_NAME.keys() - {"parquet"})), st.data())
def test_a_format_gives_pairs_or_blames_the_file(name, data):
    sample = st.sampled_from([b'a,b\r\n"1\n",2\n', b'{"a": [1]}\n{}\n', b"\x92\xa1a\x91\x01"])
    source = Source("the file", io.BytesIO(data.draw(damaged(sample))))
    try:
        assert all(len(pair) == 2 for pair in BY_NAME[name]().read(source))
    except asyncmr.BadInput as error:
        assert "the file" in str(error)


@fuzz
@given(st.data())
def test_a_deflate_stream_gives_its_own_bytes_or_is_damaged(data):
    packed = io.BytesIO()
    with compression.open_compressed(packed, "deflate", "wb") as file:
        file.write(b"abc" * 9)
    harmed = io.BufferedReader(io.BytesIO(data.draw(damaged(st.just(packed.getvalue() * 2)))))
    with suppress(asyncmr.BadInput):
        assert compression.inflated(harmed, "f.deflate").read() in (b"abc" * 9, b"abc" * 18)
