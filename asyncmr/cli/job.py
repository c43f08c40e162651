"""`asyncmr job`: the commands that inspect and cancel jobs."""

import sys
from typing import Annotated

from typer import Argument, Option

from asyncmr.cli import progress
from asyncmr.cli.common import (
    AsJson,
    TokenFile,
    Url,
    connect,
    format_time,
    new_app,
    print_json,
    print_table,
)

app = new_app("Inspect and cancel the jobs in a cluster.")
JobId = Annotated[str, Argument(metavar="ID")]


@app.command()
def ls(
    limit: Annotated[int, Option(help="How many jobs to list.")] = 100,
    as_json: AsJson = False,
    url: Url = None,
    token_file: TokenFile = None,
) -> None:
    """List jobs, newest first."""
    with connect(url, token_file) as client:
        jobs = client.jobs(limit=limit)
    if as_json:
        print_json(jobs)
    else:
        rows = [(job.id, job.state, format_time(job.submitted), job.name) for job in jobs]
        print_table([("ID", "STATE", "SUBMITTED", "NAME"), *rows])


@app.command()
def status(
    job_id: JobId, as_json: AsJson = False, url: Url = None, token_file: TokenFile = None
) -> None:
    """Show a job's state, counters and error."""
    with connect(url, token_file) as client:
        found = client.job(job_id).status()
    if as_json:
        print_json(found)
        return
    progress.report(found, print)
    if found.error:
        print(found.error.message)


@app.command()
def wait(job_id: JobId, url: Url = None, token_file: TokenFile = None) -> None:
    """Wait for a job to end. Exits with 1 unless it succeeded; Ctrl-C leaves it running."""
    with connect(url, token_file) as client, progress.job() as show:
        found = client.job(job_id).wait(on_status=show)
    progress.report(found)


@app.command()
def logs(
    job_id: JobId,
    attempt: Annotated[
        str | None, Option(help="Show only the log of the attempt with this id.")
    ] = None,
    url: Url = None,
    token_file: TokenFile = None,
) -> None:
    """Show what a job's tasks printed."""
    with connect(url, token_file) as client:
        sys.stdout.write(client.job(job_id).logs(attempt=attempt))


@app.command()
def cancel(job_id: JobId, url: Url = None, token_file: TokenFile = None) -> None:
    """Stop a job. It leaves no output, but a continuous job keeps what it has committed."""
    with connect(url, token_file) as client:
        print(f"job {job_id} {client.job(job_id).cancel().state}")
