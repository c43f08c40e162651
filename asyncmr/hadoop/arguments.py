"""Parses the command line of `hadoop jar hadoop-streaming.jar`, and translates it into a job."""

import getpass
import glob
import os
import re
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from asyncmr.base.errors import InvalidRequest, NotFound
from asyncmr.hadoop.job import HadoopDialect, HadoopJob
from asyncmr.hadoop.properties import Properties, new_name
from asyncmr.jobs import bundle

_AS_PROPERTIES = {
    "inputformat": "mapred.input.format.class",
    "outputformat": "mapred.output.format.class",
    "partitioner": "mapred.partitioner.class",
    "numReduceTasks": "mapreduce.job.reduces",
    "inputreader": "stream.recordreader.class",
    "io": "stream.map.input",
}
_SINGLE_VALUE = {"output", "mapper", "combiner", "reducer", *_AS_PROPERTIES}
_MANY_VALUES = {"input", "file", "cmdenv", "jobconf"}  # Each takes any number of values.
_REPEATABLE = {"D", "conf", "files", "archives", "cacheFile", "cacheArchive"}
_IGNORED = {"libjars", "fs", "jt", "mapdebug", "reducedebug", "tokenCacheFile"}
_SWITCHES = {"lazyOutput", "background", "verbose", "help", "info"}
_CODECS = {
    "": "deflate",
    "DefaultCodec": "deflate",
    "DeflateCodec": "deflate",
    "GzipCodec": "gzip",
    "BZip2Codec": "bz2",
    "ZStandardCodec": "zstd",
}
_OUTSIDE_BRACES = re.compile(r",(?![^{]*\})")
_IN_HDFS = re.compile(r"hdfs:(//[^/]*)?")

Given = dict[str, list[str]]


@dataclass
class Translation:
    """A Streaming command line, as the arguments for `submit`."""

    job: HadoopJob
    inputs: list[str]
    output: str | None
    options: dict[str, Any] = field(default_factory=dict)


def parse(arguments: list[str]) -> Given:
    """Returns the values that were given for each option, by the option's name."""
    given: Given = {}
    waiting = arguments[::-1]
    while waiting:
        word = waiting.pop()
        name, has_value, value = word.lstrip("-").partition("=")
        if word.startswith("-D") and len(word) > 2:
            name, has_value, value = "D", "=", word[2:]
        if not word.startswith("-"):
            raise InvalidRequest(f"unexpected argument {word!r}; put a command in quotes")
        if name not in _SINGLE_VALUE | _MANY_VALUES | _REPEATABLE | _IGNORED | _SWITCHES:
            raise InvalidRequest(f"unknown option {word}; see `asyncmr streaming -help`")
        values = given.setdefault(name, [])
        if name in _SWITCHES:
            continue
        if not (has_value or waiting):
            raise InvalidRequest(f"{word} needs a value")
        values.append(value if has_value else waiting.pop())
        while name in _MANY_VALUES and waiting and not waiting[-1].startswith("-"):
            values.append(waiting.pop())
    return given


def _assignments(words: list[str]) -> list[tuple[str, str]]:
    for word in words:
        if "=" not in word[1:]:
            raise InvalidRequest(f"write NAME=VALUE, not {word!r}")
    return [word.partition("=")[::2] for word in words]


def _properties(given: Given) -> dict[str, str]:
    found = [("user.name", getpass.getuser())]  # Later entries override earlier ones.
    for path in given.get("conf", []):
        try:
            entries = ElementTree.parse(path).iter("property")
        except ElementTree.ParseError as error:
            raise InvalidRequest(f"{path} is not a configuration file: {error}") from None
        found += [(e.findtext("name", "").strip(), e.findtext("value", "")) for e in entries]
    found += _assignments(given.get("D", []) + given.get("jobconf", []))
    found += [(name, given[flag][0]) for flag, name in _AS_PROPERTIES.items() if flag in given]
    if given.get("reducer", [""])[0] == "NONE":
        found.append(("mapreduce.job.reduces", "0"))
    return {new_name(name): value for name, value in found}


def _variables(properties: Properties, phase: str) -> dict[str, str]:
    name = f"mapreduce.{phase}.env"
    listed = properties.text(name, properties.text("mapred.child.env"))
    return dict(_assignments([w for w in listed.split(",") if w])) | properties.under(f"{name}.")


def _path(text: str, is_embedded: bool) -> str:
    if _IN_HDFS.match(text) and is_embedded:
        raise InvalidRequest(f"{text} is in a cluster: give --url, or a local path")
    return re.sub("^s3[an]:", "s3:", _IN_HDFS.sub("", text, 1) if _IN_HDFS.match(text) else text)


def translate(given: Given, is_embedded: bool, scratch: Path) -> Translation:
    """Builds the job for parsed arguments. Directories to ship are archived in `scratch`."""
    listed = [path for text in given.get("input", []) for path in _OUTSIDE_BRACES.split(text)]
    if not (inputs := [_path(path, is_embedded).replace("[^", "[!") for path in listed if path]):
        raise InvalidRequest("give at least one -input")
    output = next((_path(text, is_embedded) for text in given.get("output", [])), None)

    mapper, reducer, combiner = (given.get(n, [None])[0] for n in ("mapper", "reducer", "combiner"))
    job = HadoopJob(mapper, reducer, combiner=combiner)
    job.properties = _properties(given)
    properties = Properties(job.properties)
    words = [word for text in given.get("cmdenv", []) for word in text.split(" ")]
    job.variables = dict(_assignments([word for word in words if "=" in word[1:]]))
    job.phase_variables = {phase: _variables(properties, phase) for phase in ("map", "reduce")}
    job.is_lazy = "lazyOutput" in given
    job.local_directory = os.getcwd() if is_embedded else None
    files = _side_files(job, given, properties, is_embedded, scratch)

    options = _options(properties) | {"files": files}
    # Building a dialect validates the properties that it supports, and marks them as read.
    HadoopDialect(job, properties)
    properties.refuse_unread()
    job.properties["mapreduce.input.fileinputformat.inputdir"] = ",".join(inputs)
    job.properties["mapreduce.output.fileoutputformat.outputdir"] = output or ""
    return Translation(job, inputs, output, options)


def _options(properties: Properties) -> dict[str, Any]:
    properties.java_class("mapred.output.format.class", "TextOutputFormat")
    properties.java_class("stream.recordreader.class")
    # A command sees only sorted lines, so a grouping comparator cannot affect the result.
    properties.java_class("mapreduce.job.output.group.comparator.class", "KeyFieldBasedComparator")
    for side in "map.output.key", "map.output.value", "job.output.key", "job.output.value":
        properties.java_class(f"mapreduce.{side}.class", "Text", "LongWritable")
    compress, compression = "mapreduce.output.fileoutputformat.compress", "none"
    properties.text(f"{compress}.codec")
    if properties.flag(compress, False):
        compression = _CODECS[properties.java_class(f"{compress}.codec", *filter(None, _CODECS))]
    phases = "mapreduce.map", "mapreduce.reduce"
    attempts = max(properties.number(f"{phase}.maxattempts", 0) for phase in phases)
    return {
        "name": properties.text("mapreduce.job.name", "streaming")[:256],
        "reducers": properties.number("mapreduce.job.reduces", 1),
        "compression": compression,
        "task_timeout": min(1e9, properties.number("mapreduce.task.timeout", 600_000) / 1000),
        "max_attempts": min(100, attempts) or None,
        "replication": properties.number("dfs.replication", 0) or None,
        "speculative": all(properties.flag(f"{phase}.speculative", True) for phase in phases),
        "queue": properties.text("mapreduce.job.queuename") or None,
    }


def _side_files(
    job: HadoopJob, given: Given, properties: Properties, is_embedded: bool, scratch: Path
) -> list[str]:
    """Returns the side files to submit, and records their names and archives on `job`."""

    def listed(local: str, stored: str, name: str) -> list[str]:
        cached = [*given.get(stored, []), properties.text(f"mapreduce.job.cache.{name}")]
        words = [(w, False) for text in given.get(local, []) for w in text.split(",") if w]
        words += [(w, not is_embedded) for text in cached for w in text.split(",") if w]
        return [f"hdfs:{w}" if is_stored and ":" not in w else w for w, is_stored in words]

    plain = listed("files", "cacheFile", "files") + given.get("file", [])
    packed = listed("archives", "cacheArchive", "archives")
    job.shipped, job.archives = {}, {}
    files: list[str] = []
    for word, is_archive in [(w, False) for w in plain] + [(w, True) for w in packed]:
        pattern, alias = bundle.side_file_name(word, os.path.exists(word))
        is_stored = bool(_IN_HDFS.match(pattern))
        pattern = re.sub("^file:(//)?", "", _path(pattern, is_embedded))
        is_one = is_stored or "://" in pattern or os.path.exists(pattern)
        if not (found := [pattern] if is_one else sorted(glob.glob(pattern))):
            raise NotFound(f"the file {pattern} does not exist")
        for path in found:
            name = job.shipped[path] = alias if is_one or "#" in word else os.path.basename(path)
            is_folder = not is_stored and os.path.isdir(path)
            if is_folder:
                path = shutil.make_archive(str(scratch / str(len(files))), "tar", path)
            if is_archive or is_folder:
                job.archives[hidden := f".archive-{len(files)}"] = name
                name = hidden
            files.append((bundle.InCluster if is_stored else str)(f"{path}#{name}"))
    return files
