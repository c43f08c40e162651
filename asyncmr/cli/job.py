"""`asyncmr job`: the commands that inspect, cancel and retry jobs."""

from typing import Annotated

from typer import Argument, Option

from asyncmr.cli import flags, progress, running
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

app = new_app("Inspect, cancel and retry the jobs in a cluster.")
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
    follow: Annotated[
        bool, Option("-f", "--follow", help="Go on showing new lines until the job ends.")
    ] = False,
    url: Url = None,
    token_file: TokenFile = None,
) -> None:
    """Show what a job's tasks printed."""
    with connect(url, token_file) as client:
        job = client.job(job_id)
        for text in job.follow_logs(attempt=attempt) if follow else [job.logs(attempt=attempt)]:
            print(text, end="", flush=True)


@app.command()
def retry(
    job_id: JobId, detach: flags.Detach = False, url: Url = None, token_file: TokenFile = None
) -> None:
    """Submit a failed or cancelled job again, as a new job, on its inputs as they are now."""
    with connect(url, token_file) as client:
        again = client.job(job_id).retry()
        running.Session(client, is_embedded=False, logs_to=None).follow(again, detach)


@app.command()
def cancel(job_id: JobId, url: Url = None, token_file: TokenFile = None) -> None:
    """Stop a job. It leaves no output, but a continuous job keeps what it has committed."""
    with connect(url, token_file) as client:
        print(f"job {job_id} {client.job(job_id).cancel().state}")
