"""A compressed file is read whole or fails by name, and an archive is never taken for text."""

import bz2
import io
import lzma
import random
import tarfile
import zipfile
from importlib import import_module

import pytest

import asyncmr
from asyncmr.base import compression
from asyncmr.formats import Csv, JsonLines, Source, Text, WholeFile


def inflated(data, path):
    return compression.inflated(io.BufferedReader(io.BytesIO(data)), path)


@pytest.mark.parametrize(("codec", "suffix"), [(bz2, ".bz2"), (lzma, ".xz")])
@pytest.mark.parametrize("place", [0, 1, 20, -3])
def test_a_damaged_later_member_fails_by_name(codec, suffix, place):
    member = codec.compress(b"line\n" * 9)
    damaged = bytearray(member)
    damaged[place] ^= 0xFF

    with pytest.raises(asyncmr.BadInput, match=f"f{suffix} is cut short or is not"):
        inflated(member + damaged + member, f"f{suffix}").read()


@pytest.mark.parametrize("zeros", [4, 1 << 17])
def test_xz_members_may_be_padded(zeros):
    data = (lzma.compress(b"a") + bytes(zeros)) * 2

    assert inflated(data, "f.xz").read() == b"aa"


def test_zstd_with_the_longest_window():
    zstd = import_module(compression._ZSTD)
    packer = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 31})

    assert inflated(packer.compress(b"a" * 99) + packer.flush(), "f.zst").read() == b"a" * 99


def archive(kind):
    content, file = b"a,b\n" + random.Random(0).randbytes(9000), io.BytesIO()
    if kind == "zip":
        with zipfile.ZipFile(file, "w") as packed:
            packed.writestr("a.txt", content)
    else:
        with tarfile.open(fileobj=file, mode="w") as packed:
            packed.addfile(tarfile.TarInfo("empty.txt"))
    return file.getvalue()


@pytest.mark.parametrize("format_", [Text(), Text(delimiter=";"), Csv(), JsonLines(), WholeFile()])
@pytest.mark.parametrize("kind", ["zip", "tar"])
def test_an_archive_is_refused_as_one(format_, kind):
    with pytest.raises(asyncmr.BadInput, match=f"is a {kind} archive"):
        list(format_.read(Source("f", io.BytesIO(archive(kind)))))


def test_a_task_in_the_middle_of_an_archive_says_so_too():
    with pytest.raises(asyncmr.BadInput, match="is a zip archive"):
        list(Text().read(Source("f", io.BytesIO(archive("zip")), start=2000, end=8000)))
