"""The flags of the commands that start jobs."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Option

from asyncmr.wire.options import OPTION_NAMES

Job = Annotated[
    str,
    typer.Argument(
        metavar="JOB",
        help="file.py, file.py:Name, or a built-in job: wordcount, grep, sort or index.",
    ),
]
Inputs = Annotated[
    list[str] | None,
    Option(
        "-i",
        "--input",
        metavar="PATH",
        help="A file, directory, glob, table://NAME or topic://NAME. Repeatable.",
    ),
]
NamedInputs = Annotated[
    list[str] | None,
    Option(
        "-I",
        "--named-input",
        metavar="NAME=PATH",
        help="An input for the method map_NAME. Repeatable.",
    ),
]
InputFormat = Annotated[
    list[str] | None,
    Option(
        metavar="[NAME=]FORMAT",
        help="text (the default), csv, tsv, spark-csv, jsonl, msgpack, parquet, wholefile or "
        "binary.",
    ),
]
Encoding = Annotated[str | None, Option(help="The input's encoding. The default is utf-8.")]
Delimiter = Annotated[str | None, Option(help=r"The delimiter of CSV input. Write \t for a tab.")]
RecordDelimiter = Annotated[
    str | None, Option(help=r"The string that ends each text record. It may use \t, \n, \r and \0.")
]
SkipRows = Annotated[int | None, Option(help="How many lines to skip above a CSV file's header.")]
Params = Annotated[
    list[str] | None,
    Option(
        "-p",
        "--param",
        metavar="NAME=VALUE",
        help="Set a parameter that the job declares. Repeatable.",
    ),
]
Files = Annotated[
    list[Path] | None,
    Option(
        "--file", help="A file or directory, local or in the cluster, for every task. Repeatable."
    ),
]
Overwrite = Annotated[
    bool | None, Option("--overwrite/--no-overwrite", help="Replace an earlier job's output.")
]
OutputMode = Annotated[
    Literal["new", "append", "partitions"] | None,
    Option(help="Write a new output, add parts to an earlier one, or replace partitions of it."),
]
PartSuffix = Annotated[str | None, Option(help="End the names of parts in this, such as .csv.")]
Requirements = Annotated[
    list[str] | None,
    Option(
        "--requirements",
        metavar="PACKAGE|FILE",
        help="A package for this job, as pip spells it, or a requirements.txt. Repeatable.",
    ),
]
TaskGpus = Annotated[
    float | None, Option(help="How many GPUs each task takes, or a fraction of one.")
]
Name = Annotated[str | None, Option(help="The name that lists of jobs show.")]
Queue = Annotated[str | None, Option(help="The queue to run in.")]
TaskCpus = Annotated[int | None, Option(help="How many slots each task takes.")]
TaskMemory = Annotated[
    str | None,
    Option(
        metavar="SIZE", help="Reserve this much memory for each task, and kill one that uses more."
    ),
]
TaskTimeout = Annotated[
    float | None,
    Option(metavar="S", help="Kill a task that makes no progress for this many seconds."),
]
MaxAttempts = Annotated[int | None, Option(help="How many times to try a task whose code fails.")]
Detach = Annotated[bool, Option("--detach", help="Print the job's id and return without waiting.")]
Local = Annotated[bool, Option("--local", help="Run on this machine, even if ASYNCMR_URL is set.")]
Slots = Annotated[
    int | None,
    Option(min=1, help="How many tasks a local job runs at a time. The default is one per core."),
]

_ESCAPES = {r"\t": "\t", r"\n": "\n", r"\r": "\r", r"\0": "\0"}


def _name_value_pairs(words: list[str], flag: str) -> list[tuple[str, str]]:
    for word in words:
        if "=" not in word:
            raise typer.BadParameter(f"write {flag} NAME=VALUE, not {word!r}")
    return [(name, value) for name, _, value in (word.partition("=") for word in words)]


def options_of(context: typer.Context) -> dict[str, Any]:
    """Returns the job options that were given as flags."""
    given = {name: value for name, value in context.params.items() if name in OPTION_NAMES}
    given = {name: value for name, value in given.items() if value not in (None, (), [])}
    if "params" in given:
        given["params"] = dict(_name_value_pairs(given["params"], "-p"))
    if formats := given.get("input_format"):
        is_named = any("=" in word for word in formats)
        given["input_format"] = (
            dict(_name_value_pairs(formats, "--input-format")) if is_named else formats[-1]
        )
    for name in given.keys() & {"delimiter", "record_delimiter"}:
        for escape, character in _ESCAPES.items():
            given[name] = given[name].replace(escape, character)
    return given


def inputs_of(plain: list[str] | None, named: list[str] | None) -> list[str] | dict[str, list[str]]:
    if bool(plain) == bool(named):
        raise typer.BadParameter("give --input PATH, or else --named-input NAME=PATH for each")
    by_name: dict[str, list[str]] = {}
    for name, path in _name_value_pairs(named or [], "-I"):
        by_name.setdefault(name, []).append(path)
    return plain or by_name
