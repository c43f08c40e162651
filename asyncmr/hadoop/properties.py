"""Reads Hadoop's job properties by their old or new names, and refuses unsupported ones."""

import os
import re

from asyncmr.base.errors import InvalidRequest

_NEW_NAMES = {
    "mapred.job.name": "mapreduce.job.name",
    "mapred.job.id": "mapreduce.job.id",
    "mapred.job.queue.name": "mapreduce.job.queuename",
    "mapred.map.tasks": "mapreduce.job.maps",
    "mapred.reduce.tasks": "mapreduce.job.reduces",
    "mapred.task.id": "mapreduce.task.attempt.id",
    "mapred.tip.id": "mapreduce.task.id",
    "mapred.task.is.map": "mapreduce.task.ismap",
    "mapred.task.partition": "mapreduce.task.partition",
    "mapred.task.timeout": "mapreduce.task.timeout",
    "map.input.file": "mapreduce.map.input.file",
    "map.input.start": "mapreduce.map.input.start",
    "map.input.length": "mapreduce.map.input.length",
    "mapred.input.dir": "mapreduce.input.fileinputformat.inputdir",
    "mapred.output.dir": "mapreduce.output.fileoutputformat.outputdir",
    "mapred.input.dir.recursive": "mapreduce.input.fileinputformat.input.dir.recursive",
    "mapred.min.split.size": "mapreduce.input.fileinputformat.split.minsize",
    "mapred.max.split.size": "mapreduce.input.fileinputformat.split.maxsize",
    "mapred.line.input.format.linespermap": "mapreduce.input.lineinputformat.linespermap",
    "key.value.separator.in.input.line": (
        "mapreduce.input.keyvaluelinerecordreader.key.value.separator"
    ),
    "map.output.key.field.separator": "mapreduce.map.output.key.field.separator",
    "mapred.text.key.partitioner.options": "mapreduce.partition.keypartitioner.options",
    "mapred.text.key.comparator.options": "mapreduce.partition.keycomparator.options",
    "mapred.output.key.comparator.class": "mapreduce.job.output.key.comparator.class",
    "mapred.output.value.groupfn.class": "mapreduce.job.output.group.comparator.class",
    "mapred.textoutputformat.separator": "mapreduce.output.textoutputformat.separator",
    "mapred.output.compress": "mapreduce.output.fileoutputformat.compress",
    "mapred.output.compression.codec": "mapreduce.output.fileoutputformat.compress.codec",
    "mapred.output.compression.type": "mapreduce.output.fileoutputformat.compress.type",
    "mapred.map.max.attempts": "mapreduce.map.maxattempts",
    "mapred.reduce.max.attempts": "mapreduce.reduce.maxattempts",
    "mapred.map.tasks.speculative.execution": "mapreduce.map.speculative",
    "mapred.reduce.tasks.speculative.execution": "mapreduce.reduce.speculative",
    "mapred.cache.files": "mapreduce.job.cache.files",
    "mapred.cache.archives": "mapreduce.job.cache.archives",
    "mapred.mapoutput.key.class": "mapreduce.map.output.key.class",
    "mapred.mapoutput.value.class": "mapreduce.map.output.value.class",
    "mapred.output.key.class": "mapreduce.job.output.key.class",
    "mapred.output.value.class": "mapreduce.job.output.value.class",
    "mapred.map.child.env": "mapreduce.map.env",
    "mapred.reduce.child.env": "mapreduce.reduce.env",
    "user.name": "mapreduce.job.user.name",
    "dfs.block.size": "dfs.blocksize",
}

# A property that matches this may change the result. It is refused unless the translation read it.
_SIGNIFICANT = re.compile(
    r"(stream|textinputformat|aggregat\w+|mapreduce\.(input|output|partition|fieldsel|aggregate))\..*"
    r"|(mapred|mapreduce)\..*(class|skip\.max.*|failures\.(max)?percent|maxlength|fields\.spec)"
)
_HARMLESS = re.compile(
    r"stream\.(tmpdir|verbose|joindelay\.milli|shipped\.hadoopstreaming)"
    r"|.*\.(compress\.type|list-status\.num-threads|split\.minsize\.per\.\w+|plugin\.class)"
    r"|map\.sort\.class"
)
_OFF_AT_ZERO = re.compile(r".*\.(skip\.max.*|failures\.(max)?percent)")
_VARIABLE_CHARACTERS = 30_000  # Linux refuses to start a program with one above 128 KiB.
_REFERENCE = re.compile(r"\$\{([^}$ ]+)\}")
_SUBSTITUTIONS = 20


def new_name(name: str) -> str:
    return _NEW_NAMES.get(name, name)


class Properties:
    """A job's properties. It records which ones have been read, so the rest can be checked."""

    def __init__(self, by_new_name: dict[str, str]) -> None:
        self._values = dict(by_new_name)
        self._read: set[str] = set()
        self._exported_characters = _VARIABLE_CHARACTERS
        if (limit := self.number("stream.jobconf.truncate.limit", -1, -1)) >= 0:
            self._exported_characters = min(limit, _VARIABLE_CHARACTERS)

    def under(self, prefix: str) -> dict[str, str]:
        """Returns the properties whose names start with `prefix`, with the prefix removed."""
        names = (name for name in self._values if name.startswith(prefix))
        return {name.removeprefix(prefix): self.text(name) for name in names}

    def text(self, name: str, default: str = "") -> str:
        self._read.add(name)
        return self._expanded(self._values[name]) if name in self._values else default

    def _expanded(self, value: str) -> str:
        def replacement(reference: re.Match[str]) -> str:
            name = new_name(reference[1])
            if name.startswith("env."):
                return os.environ.get(name.removeprefix("env."), reference[0])
            return self._values.get(name, reference[0])

        for _ in range(_SUBSTITUTIONS):
            if (expanded := _REFERENCE.sub(replacement, value)) == value or len(value) > 1 << 16:
                break
            value = expanded
        return value

    def data(self, name: str, default: str = "\t") -> bytes:
        return os.fsencode(self.text(name, default))

    def number(self, name: str, default: int, least: int = 0) -> int:
        text = self.text(name, str(default)).strip()
        if not re.fullmatch("[-+]?[0-9]{1,19}", text) or int(text) < least:
            raise InvalidRequest(f"{name} must be a whole number from {least}, not {text!r}")
        return int(text)

    def flag(self, name: str, default: bool) -> bool:
        return {"true": True, "false": False}.get(self.text(name).strip().lower(), default)

    def java_class(self, name: str, *provided: str) -> str:
        """Returns the class that a property names, without its package, or "" if it is not set.

        Raises unless the class is one of `provided`.
        """
        full = self.text(name).strip()
        package, _, simple = full.rpartition(".")
        is_hadoops = not package or package.startswith("org.apache.hadoop.")
        if full and not (is_hadoops and simple in provided):
            known = f"; there is {', '.join(provided)}" if provided else ""
            raise InvalidRequest(f"the Java class {full} ({name}) is not provided{known}")
        return simple

    def refuse_unread(self) -> None:
        """Raises if a property that could change the result was never read."""
        for name in sorted(self._values.keys() - self._read):
            is_off = _OFF_AT_ZERO.fullmatch(name) and self._values[name].strip() == "0"
            if _SIGNIFICANT.fullmatch(name) and not (is_off or _HARMLESS.fullmatch(name)):
                raise InvalidRequest(
                    f"the property {name}={self._values[name]} could change the result, "
                    "and is not supported"
                )

    def exported(self, more: dict[str, object]) -> dict[str, str]:
        """Returns the properties and `more` as environment variables, by new and old names."""
        most = self._exported_characters
        values = {name: self._expanded(value)[:most] for name, value in self._values.items()}
        values |= {name: str(value) for name, value in more.items()}
        values |= {old: values[new] for old, new in _NEW_NAMES.items() if new in values}
        return {re.sub("[^A-Za-z0-9]", "_", name): value for name, value in values.items()}
