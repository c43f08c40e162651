"""`asyncmr checkpoint`: the commands for the checkpoints of continuous jobs."""

from typing import Annotated

from typer import Argument

from asyncmr.base.units import format_size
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

app = new_app("Inspect and delete the checkpoints of continuous jobs.")
Name = Annotated[str, Argument(metavar="NAME")]


def _time(seconds: float | None) -> str:
    return "-" if seconds is None else format_time(seconds)


@app.command()
def ls(as_json: AsJson = False, url: Url = None, token_file: TokenFile = None) -> None:
    """List checkpoints."""
    with connect(url, token_file) as client:
        found = client.checkpoints()
    if as_json:
        print_json(found)
        return
    rows = [
        (c.name, "running" if c.is_running else "stopped", c.input, c.output or "-") for c in found
    ]
    print_table([("NAME", "STATE", "INPUT", "OUTPUT"), *rows])


@app.command()
def info(
    name: Name, as_json: AsJson = False, url: Url = None, token_file: TokenFile = None
) -> None:
    """Show how far the jobs of a name have come."""
    with connect(url, token_file) as client:
        found = client.checkpoint(name)
    if as_json:
        print_json(found)
        return
    print(f"{name}: {found.input} -> {found.output or 'no output'}")
    print(f"job {found.job} {'is running' if found.is_running else 'has ended'}")
    print(f"{found.batches:,} batches, last committed {_time(found.committed)}")
    print(f"watermark {_time(found.watermark)}")
    print(f"{format_size(found.state_size)} of state in {found.reducers} reducers")
    rows = [
        (str(p), str(at), _time(found.greatest_times.get(p))) for p, at in found.offsets.items()
    ]
    print_table([("PARTITION", "OFFSET", "GREATEST TIME"), *rows])


@app.command()
def delete(name: Name, url: Url = None, token_file: TokenFile = None) -> None:
    """Delete a checkpoint, so that the next job of its name starts afresh. Its output stays."""
    with connect(url, token_file) as client:
        client.delete_checkpoint(name)
