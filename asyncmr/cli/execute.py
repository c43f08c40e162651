"""`asyncmr exec`, which runs copies of any program."""

import sys
from typing import Annotated, Any

import typer
from typer import Option

from asyncmr.base import paths
from asyncmr.cli import flags, running
from asyncmr.cli.common import TokenFile, Url
from asyncmr.engines import embedded


def execute(
    context: typer.Context,
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...")],
    copies: Annotated[int, Option("-n", "--copies", help="How many copies to run.")] = 1,
    near: Annotated[
        list[str] | None,
        Option(metavar="PATH", help="Divide these files' blocks among the copies, as their stdin."),
    ] = None,
    lines: Annotated[
        bool, Option("--lines", help="Give each copy whole lines, not raw blocks.")
    ] = False,
    output: Annotated[
        str | None,
        Option(
            "-o",
            "--output",
            metavar="PATH",
            help="Write each copy's stdout to this directory, not to the logs.",
        ),
    ] = None,
    files: flags.Files = None,
    overwrite: flags.Overwrite = None,
    output_mode: flags.OutputMode = None,
    part_suffix: flags.PartSuffix = None,
    requirements: flags.Requirements = None,
    name: flags.Name = None,
    queue: flags.Queue = None,
    task_cpus: flags.TaskCpus = None,
    task_gpus: flags.TaskGpus = None,
    task_memory: flags.TaskMemory = None,
    task_timeout: flags.TaskTimeout = None,
    max_attempts: flags.MaxAttempts = None,
    detach: flags.Detach = False,
    local: flags.Local = False,
    slots: flags.Slots = None,
    url: Url = None,
    token_file: TokenFile = None,
) -> None:
    """Run copies of any program. They have the same queues, limits and retries as jobs."""
    options: dict[str, Any] = flags.options_of(context) | {
        "input_format": "text" if lines else None
    }
    if detach and (local or not url):
        raise typer.BadParameter("--detach needs a cluster")
    with running.session(
        url, token_file, local, slots, logs_to=None if output else sys.stdout
    ) as session:
        if session.is_embedded:
            near, output = embedded.localized(near or []), output and paths.as_local(output)
        handle = session.client.execute(
            command, copies=copies, near=near or [], output=output, **options
        )
        session.follow(handle, detach)
