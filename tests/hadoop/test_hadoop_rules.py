"""Hadoop's rules that no recorded case shows, and where we are kinder."""

import io
import tarfile
import zlib
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

import asyncmr
from asyncmr.hadoop import aggregators, arguments
from asyncmr.hadoop.job import split_command
from asyncmr.hadoop.key_fields import KeyFields
from support import commands
from support.strategies import strings_of


@pytest.fixture
def stream(client, home, tmp_path):
    """Runs Hadoop's arguments on `in`, and returns the parts."""

    def run(text, *words):
        client.write(f"{home}/in/a", text, overwrite=True)
        given = arguments.parse(["-input", f"{home}/in", *map(str, words)])
        job = arguments.translate(given, False, tmp_path)
        client.run(job.job, job.inputs, f"{home}/out", overwrite=True, **job.options)
        return [client.read(path) for path in client.glob(f"{home}/out/part-*")]

    return run


def test_the_combiner_runs_and_uses_the_reducers_separators(stream):
    flags = "-Dstream.reduce.input.field.separator=:", "-Dstream.reduce.output.field.separator=:"

    assert stream("b\t1\na\t2\n", "-mapper", "cat", "-combiner", "sed s/$/+/", *flags) == [
        b"a\t2+\nb\t1+\n"
    ]


def test_each_phase_has_its_own_variables_and_long_properties_are_cut(stream):
    flags = "-Dmapreduce.map.env=A=m$UNSET", "-Dmapreduce.reduce.env.A=r", "-Dlong=" + "x" * 200_000
    commands = "-mapper", "sh -c 'echo $A'", "-reducer", "sh -c 'cut -f1; echo $A'"

    assert stream("x\n", *flags, *commands) == [b"m\t\nr\t\n"]


@pytest.mark.parametrize(
    ("words", "option", "value"),
    [
        ("-Dmapreduce.job.reduces=2 -Dmapred.reduce.tasks=3", "reducers", 3),
        ("-numReduceTasks 2 -Dmapred.reduce.tasks=3", "reducers", 2),
        ("-Dmapreduce.map.maxattempts=1", "max_attempts", 1),
        ("-Ddfs.replication=1 -Dmapreduce.map.failures.maxpercent=0", "replication", 1),
    ],
)
def test_properties_become_options(tmp_path, words, option, value):
    given = arguments.parse(["-input", "/in", "-mapper", "cat", *words.split()])

    assert arguments.translate(given, False, tmp_path).options[option] == value


def test_a_mapper_may_stop_reading_a_large_input(stream):
    assert stream("line\n" * 2_000_000, "-mapper", "head -n 1") == [b"line\t\n"]


def test_a_line_at_a_splits_edge_goes_to_the_split_before(stream):
    parts = stream("a\nb\nc\nd\n", "-mapper", "cat", "-reducer", "NONE", "-Dmapred.map.tasks=2")

    assert parts == [b"a\t\nb\t\nc\t\n", b"d\t\n"]


def test_compression_without_a_codec_is_deflate(stream):
    [part] = stream("a\n", "-mapper", "cat", "-D", "mapred.output.compress=true")

    assert zlib.decompress(part) == b"a\t\n"


def test_lazy_output_has_no_empty_parts(stream):
    assert stream("a\n", "-mapper", "cat", "-numReduceTasks", 5, "-lazyOutput") == [b"a\t\n"]


def test_properties_are_expanded_and_jvm_tuning_is_accepted(stream):
    flags = "-D", "one=1", "-D", "two=${one}${none}", "-D", "mapreduce.map.java.opts=-Xmx1g"

    assert stream("", "-mapper", '"printenv two"', *flags) == [b"1${none}\t\n"]


def test_a_directory_is_shipped_and_a_script_needs_no_first_line(stream, tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/run").write_text("echo ran")

    assert stream("", "-files", tmp_path / "lib", "-mapper", "lib/run") == [b"ran\t\n"]


@pytest.mark.parametrize(
    ("script", "named"),
    [
        ("#!/bin/sh\r\ncat\r\n", "ends in CRLF"),
        ("#!/usr/bin/env sh\r\ncat\r\n", "ends in CRLF"),
        ("#!/no/such/python\n", "the interpreter /no/such/python"),
        ("#!/usr/bin/env nosuchlang\n", "the interpreter nosuchlang"),
        ("#!/bin/sh\necho why >&2; exit 3", "`run` exited with status 3\nits stderr ends:\nwhy"),
    ],
)
def test_a_failed_command_is_explained(stream, tmp_path, script, named):
    (tmp_path / "run").write_text(script)

    with pytest.raises(asyncmr.JobFailed, match=named):
        stream("x\n", "-file", tmp_path / "run", "-mapper", "run")


@pytest.mark.parametrize("name", ["../../escaped", "link/escaped"])
def test_an_archive_cannot_write_outside_its_directory(stream, tmp_path, name):
    with tarfile.open(tmp_path / "bad.tar", "w") as archive:
        link = tarfile.TarInfo("link")
        link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path)
        archive.addfile(link)
        archive.addfile(tarfile.TarInfo(name), io.BytesIO())

    with pytest.raises(asyncmr.JobFailed, match="outside the destination"):
        stream("x\n", "-archives", tmp_path / "bad.tar", "-mapper", "cat")
    assert not (tmp_path / "escaped").exists()


def test_a_subdirectory_is_read_only_on_request(stream, client, home):
    client.write(f"{home}/in/deep/b", "b\n")

    with pytest.raises(asyncmr.JobFailed, match="recursive=true"):
        stream("a\n", "-mapper", "cat")
    assert stream("a\n", "-mapper", "cat", "-Dmapred.input.dir.recursive=true") == [b"a\t\nb\t\n"]


@pytest.mark.parametrize(
    "words",
    [
        "-mapper com.example.Words",
        "-partitioner com.example.KeyFieldBasedPartitioner",
        "-inputformat SequenceFileInputFormat",
        "-outputformat org.apache.hadoop.mapred.SequenceFileOutputFormat",
        "-inputreader StreamXmlRecordReader",
        "-io typedbytes",
        "-D mapreduce.input.pathFilter.class=com.example.Filter",
        "-D mapreduce.output.basename=x",
        "-D mapreduce.map.skip.maxrecords=1",
        "-numReduceTasks many",
        "-frobnicate",
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(tmp_path, words):
    with pytest.raises(asyncmr.InvalidRequest, match=words.split()[-1]):
        arguments.translate(arguments.parse(["-input", "a", *words.split()]), True, tmp_path)


def test_without_ranges_the_partitioner_is_javas_string_hash():
    assert KeyFields("", b"\t").partition("hello😀".encode(), 1 << 31) == (
        (99162322 * 961 + 0xD83D * 31 + 0xDE00) & 0x7FFFFFFF
    )


@given(
    st.lists(st.decimals(-(10**20), 10**20, places=3).filter(bool).map("{:f}".format)),
    st.booleans(),
)
def test_numbers_sort_by_value_at_any_precision(numbers, reverse):
    order = KeyFields("-nr" if reverse else "-n", b"\t").sort_key

    assert sorted(numbers, key=lambda text: order(text.encode())) == sorted(
        numbers, key=Decimal, reverse=reverse
    )


@given(st.lists(st.tuples(*[strings_of(b"a", b"\0", b"\1", b"\xff", max_size=3).filter(len)] * 2)))
def test_each_range_has_its_own_direction(keys):
    order = KeyFields("-k1,1r -k 2,2", b",").sort_key
    expected = sorted(sorted(keys, key=lambda key: key[1]), key=lambda key: key[0], reverse=True)

    assert sorted(keys, key=lambda key: order(b",".join(key))) == expected


@given(strings_of("a", " ", "'", '"', "\t"))
def test_splitting_a_command_loses_only_spaces_and_quotes(text):
    words = split_command(text)

    assert all(words)
    assert sum(word.count("a") for word in words) == text.count("a")


def test_doubles_print_as_in_java():
    numbers = 0.0, 100.0, 1e7, -1.5e300, 0.001, 0.00099

    assert (
        b" ".join(map(aggregators.java_double, numbers)) == b"0.0 100.0 1.0E7 -1.5E300 0.001 9.9E-4"
    )


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        ([], 2, "-input PATH"),
        (["--help"], 0, "-input PATH"),
        (["-input", ".", "--slots", "0"], 2, "--slots must be 1 or more"),
    ],
)
def test_the_command_tells_help_from_misuse(words, status, said):
    done = commands.asyncmr("streaming", *words, status=status)

    assert said in (done.stderr if status else done.stdout)


def test_fs_takes_hadoops_spellings(cluster, home, tmp_path):
    def fs(*words, status=0):
        return cluster.cli("fs", *words, cwd=tmp_path, status=status).stdout

    (tmp_path / "a.deflate").write_bytes(zlib.compress(b"text\n"))
    fs("-mkdir", "-p", f"hdfs://namenode:8020{home}/d")
    fs("-put", "a.deflate", f"{home}/d")
    fs("-getmerge", f"{home}/d/*", "merged")

    assert fs("-text", f"{home}/d") == "text\n"
    assert zlib.decompress((tmp_path / "merged").read_bytes()) == b"text\n"
    assert f"{home}/d/a.deflate" in fs("-ls", "-R", home)
    fs("-rm", "-r", "-skipTrash", f"{home}/d")
    fs("-test", "-e", f"{home}/d", status=1)
