"""`asyncmr check`, which tries a job on a sample of its input."""

from contextlib import ExitStack
from typing import Annotated

import typer

from asyncmr.cli import flags
from asyncmr.cli.common import TokenFile, Url, connect


def check(
    context: typer.Context,
    job: flags.Job,
    inputs: flags.Inputs = None,
    named_inputs: flags.NamedInputs = None,
    records: Annotated[int, typer.Option(min=1, help="How many to take of each input.")] = 10_000,
    params: flags.Params = None,
    files: flags.Files = None,
    input_format: flags.InputFormat = None,
    encoding: flags.Encoding = None,
    delimiter: flags.Delimiter = None,
    record_delimiter: flags.RecordDelimiter = None,
    skip_rows: flags.SkipRows = None,
    local: flags.Local = False,
    url: Url = None,
    token_file: TokenFile = None,
) -> None:
    """Try a job on a sample of its input.

    The job runs in this process, so breakpoint() works. Its combiner is tested too.
    """
    from asyncmr.engines import job_check

    sources, options = flags.inputs_of(inputs, named_inputs), flags.options_of(context)
    with ExitStack() as stack:
        client = stack.enter_context(connect(url, token_file)) if url and not local else None
        if not job_check.passes(job, sources, options, records, client):
            raise typer.Exit(1)
