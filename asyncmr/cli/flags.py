"""The flags of the commands that start jobs."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from asyncmr.wire.options import OPTION_NAMES

Job = Annotated[
    str, typer.Argument(metavar="JOB", help="file.py, file.py:Name, wordcount, grep or sort.")
]
Inputs = Annotated[
    list[str] | None,
    Option("-i", "--input", metavar="PATH", help="A file, directory or glob; may repeat."),
]
NamedInputs = Annotated[
    list[str] | None,
    Option("-I", "--named-input", metavar="NAME=PATH", help="An input for map_NAME; may repeat."),
]
InputFormat = Annotated[
    list[str] | None,
    Option(metavar="[NAME=]FORMAT", help="text, csv, tsv, jsonl, msgpack, parquet, wholefile..."),
]
Encoding = Annotated[str | None, Option(help="Of the input; utf-8 by default.")]
Delimiter = Annotated[str | None, Option(help=r"Between a table's cells; takes \t.")]
RecordDelimiter = Annotated[str | None, Option(help=r"Ends text's records; takes \t, \n, \0.")]
SkipRows = Annotated[int | None, Option(help="Lines above the header of a CSV file.")]
Params = Annotated[
    list[str] | None, Option("-p", "--param", metavar="NAME=VALUE", help="Set a parameter.")
]
Files = Annotated[
    list[Path] | None, Option("--file", help="A side file for every task; may repeat.")
]
Overwrite = Annotated[
    bool | None, Option("--overwrite/--no-overwrite", help="Replace an earlier job's output.")
]
Name = Annotated[str | None, Option(help="The job's name in lists.")]
Queue = Annotated[str | None, Option(help="The queue whose share it uses.")]
TaskCpus = Annotated[int | None, Option(help="Slots for each task.")]
TaskMemory = Annotated[
    str | None, Option(metavar="SIZE", help="Reserve this for a task, and kill it above.")
]
TaskTimeout = Annotated[
    float | None, Option(metavar="S", help="Kill a task with no progress for this long.")
]
MaxAttempts = Annotated[int | None, Option(help="Tries of a task whose code fails.")]
Detach = Annotated[bool, Option("--detach", help="Print the job's id and return.")]
Local = Annotated[bool, Option("--local", help="Run embedded, even if ASYNCMR_URL is set.")]
Slots = Annotated[int | None, Option(min=1, help="Tasks at a time when embedded; one per core.")]

_ESCAPES = {r"\t": "\t", r"\n": "\n", r"\r": "\r", r"\0": "\0"}


def _pairs(words: list[str], flag: str) -> list[tuple[str, str]]:
    for word in words:
        if "=" not in word:
            raise typer.BadParameter(f"write {flag} NAME=VALUE, not {word!r}")
    return [(name, value) for name, _, value in (word.partition("=") for word in words)]


def options_of(context: typer.Context) -> dict[str, Any]:
    """The job options among a command's flags."""
    given = {name: value for name, value in context.params.items() if name in OPTION_NAMES}
    given = {name: value for name, value in given.items() if value not in (None, (), [])}
    if "params" in given:
        given["params"] = dict(_pairs(given["params"], "-p"))
    if formats := given.get("input_format"):
        is_named = any("=" in word for word in formats)
        given["input_format"] = dict(_pairs(formats, "--input-format")) if is_named else formats[-1]
    for name in given.keys() & {"delimiter", "record_delimiter"}:
        for escape, character in _ESCAPES.items():
            given[name] = given[name].replace(escape, character)
    return given


def inputs_of(plain: list[str] | None, named: list[str] | None) -> list[str] | dict[str, list[str]]:
    if bool(plain) == bool(named):
        raise typer.BadParameter("give --input PATH, or else --named-input NAME=PATH for each")
    by_name: dict[str, list[str]] = {}
    for name, path in _pairs(named or [], "-I"):
        by_name.setdefault(name, []).append(path)
    return plain or by_name
