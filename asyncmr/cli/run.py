"""`asyncmr run`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from asyncmr.cli import running
from asyncmr.cli.common import TokenFile, Url
from asyncmr.options import OPTION_NAMES

JobName = Annotated[
    str, typer.Argument(metavar="JOB", help="file.py, file.py:Name, wordcount, grep or sort.")
]
Inputs = Annotated[
    list[str],
    Option("-i", "--input", metavar="PATH", help="A file, directory or glob; may repeat."),
]
Params = Annotated[
    list[str] | None, Option("-p", "--param", metavar="NAME=VALUE", help="Set a parameter.")
]
Files = Annotated[
    list[Path] | None, Option("--file", help="A side file for every task; may repeat.")
]
Local = Annotated[bool, Option("--local", help="Run embedded, even if ASYNCMR_URL is set.")]
Slots = Annotated[int | None, Option(min=1, help="Tasks at a time when embedded; one per core.")]


def parse_params(params: list[str] | None) -> dict[str, str] | None:
    for param in params or []:
        if "=" not in param:
            raise typer.BadParameter(f"write -p NAME=VALUE, not {param!r}")
    return dict(param.split("=", 1) for param in params) if params else None


def run(
    context: typer.Context,
    job: JobName,
    inputs: Inputs,
    output: Annotated[
        str | None, Option("-o", "--output", metavar="PATH", help="A new directory; else stdout.")
    ] = None,
    reducers: Annotated[int | None, Option("-r", "--reducers", help="0 makes it map-only.")] = None,
    params: Params = None,
    files: Files = None,
    overwrite: Annotated[
        bool | None, Option("--overwrite/--no-overwrite", help="Replace an earlier job's output.")
    ] = None,
    name: Annotated[str | None, Option(help="The job's name in lists.")] = None,
    input_format: Annotated[str | None, Option(help="text by default.")] = None,
    output_format: Annotated[str | None, Option(help="text by default.")] = None,
    encoding: Annotated[str | None, Option(help="Of the input; utf-8 by default.")] = None,
    compression: Annotated[str | None, Option(help="Of the output, such as gzip.")] = None,
    ordered: Annotated[
        bool | None, Option("--ordered/--no-ordered", help="Sort keys across the part files.")
    ] = None,
    memory: Annotated[str | None, Option(metavar="SIZE", help="One task's sort buffer.")] = None,
    split_size: Annotated[str | None, Option(metavar="SIZE", help="Input per map task.")] = None,
    replication: Annotated[int | None, Option(help="Copies of the output.")] = None,
    max_attempts: Annotated[int | None, Option(help="Tries of a task whose code fails.")] = None,
    task_timeout: Annotated[
        float | None, Option(metavar="S", help="Kill a task with no progress for this long.")
    ] = None,
    task_memory: Annotated[
        str | None, Option(metavar="SIZE", help="Reserve this for a task, and kill it above.")
    ] = None,
    speculative: Annotated[
        bool | None, Option("--speculative/--no-speculative", help="Run slow tasks twice.")
    ] = None,
    detach: Annotated[bool, Option("--detach", help="Print the job's id and return.")] = False,
    local: Local = False,
    slots: Slots = None,
    url: Url = None,
    token_file: TokenFile = None,
) -> None:
    """Run a job, on local files or with --url on a cluster."""
    options = {key: value for key, value in context.params.items() if key in OPTION_NAMES}
    options |= {"params": parse_params(params), "files": files or None}
    if detach and (local or not url or not output):
        raise typer.BadParameter("--detach needs a cluster and an --output")
    with running.session(url, token_file, local, slots) as session:
        handle = session.submit(job, inputs, output, **options)
        if detach and not handle.status().error:
            print(handle.id)
        else:
            session.follow(handle)
