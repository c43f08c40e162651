"""`asyncmr admin`: the commands that manage workers, coordinators, tokens and backups."""

import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from typer import Option

from asyncmr.base import errors
from asyncmr.base.units import format_size
from asyncmr.cli import token
from asyncmr.cli.common import (
    AsJson,
    TokenFile,
    Url,
    connect,
    format_time,
    new_app,
    print_json,
    print_table,
    say,
)
from asyncmr.wire import api

app = new_app("Manage a cluster's workers, coordinators, tokens and backups.")
app.add_typer(token.app, name="token")
Wait = Annotated[bool, Option("--wait/--no-wait", help="Wait until the work is done.")]


def _wait_until(is_done: Callable[[], bool]) -> None:
    while not is_done():
        time.sleep(0.2)


def _print_workers(cluster: api.ClusterStatus) -> None:
    rows = [
        (
            worker.name,
            worker.state + " (avoided)" * worker.avoided,
            worker.rack,
            f"{worker.busy_slots}/{worker.slots}",
            worker.blocks,
            format_size(worker.used_bytes),
            format_size(worker.free_bytes),
            worker.url,
        )
        for worker in cluster.workers
    ]
    header = "NAME", "STATE", "RACK", "SLOTS", "BLOCKS", "USED", "FREE", "URL"
    print_table([header, *rows], right=[3, 4, 5, 6])
    for warning in (
        *cluster.warnings,
        *(f"{w.name}: {t}" for w in cluster.workers for t in w.warnings),
    ):
        say(f"warning: {warning}")


@app.command()
def workers(as_json: AsJson = False, url: Url = None, token_file: TokenFile = None) -> None:
    """List the workers."""
    with connect(url, token_file) as client:
        (print_json if as_json else _print_workers)(client.cluster())


@app.command()
def drain(
    name: str,
    undo: Annotated[bool, Option("--undo", help="Put the worker back into service.")] = False,
    wait: Wait = True,
    url: Url = None,
    token_file: TokenFile = None,
) -> None:
    """Prepare a worker to be stopped. This copies its blocks elsewhere and lets its tasks end."""
    with connect(url, token_file) as client:

        def state() -> str:
            return next(worker.state for worker in client.cluster().workers if worker.name == name)

        client.drain(name, draining=not undo)
        _wait_until(lambda: not wait or state() != "draining")
        if wait and not undo and state() != "drained":
            raise errors.Unavailable(f"worker {name} is {state()}, so it could not be drained")
        print(f"worker {name} is {state()}")


@app.command()
def forget(name: str, url: Url = None, token_file: TokenFile = None) -> None:
    """Remove a worker that will not return from the list of workers."""
    with connect(url, token_file) as client:
        client.forget(name)


@app.command()
def rebalance(wait: Wait = True, url: Url = None, token_file: TokenFile = None) -> None:
    """Move replicas from fuller workers to emptier ones."""
    with connect(url, token_file) as client:
        client.rebalance()
        _wait_until(lambda: not wait or not client.cluster().rebalancing)
        _print_workers(client.cluster())


@app.command()
def coordinators(as_json: AsJson = False, url: Url = None, token_file: TokenFile = None) -> None:
    """List the active coordinator and its standbys."""
    with connect(url, token_file) as client:
        found = client.cluster().coordinators
    if as_json:
        print_json(found)
    elif found:
        rows = [(each.url, each.role, each.lag, each.problem or "") for each in found]
        print_table([("URL", "ROLE", "LAG", "PROBLEM"), *rows], right=[2])
    else:
        say("the coordinator has no standbys, since it runs without --etcd")


@app.command()
def failover(
    to: Annotated[str | None, Option(metavar="URL", help="The standby to hand over to.")] = None,
    url: Url = None,
    token_file: TokenFile = None,
) -> None:
    """Make a standby the active coordinator, and wait until it is."""
    with connect(url, token_file) as client:
        print(f"{client.failover(to)} is active")


@app.command()
def audit(
    user: Annotated[str | None, Option(help="Only this token's entries.")] = None,
    limit: Annotated[int, Option(min=1, help="How many entries.")] = 100,
    as_json: AsJson = False,
    url: Url = None,
    token_file: TokenFile = None,
) -> None:
    """Show who changed or ran what, newest first."""
    with connect(url, token_file) as client:
        found = client.audit(user=user, limit=limit)
    if as_json:
        print_json(found)
        return
    rows = [(format_time(e.time), e.user, e.action, " ".join(map(_word, e.targets))) for e in found]
    print_table([("TIME", "USER", "ACTION", "TARGETS"), *rows])


def _word(text: str) -> str:
    """Quoted if need be, so that a user's text cannot fake an entry or drive a terminal."""
    return text if text.isprintable() and " " not in text else json.dumps(text)


@app.command()
def backup(
    file: Path,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace FILE if it exists.")] = False,
    url: Url = None,
    token_file: TokenFile = None,
) -> None:
    """Save the coordinator's metadata while it runs."""
    if file.exists() and not overwrite:
        raise errors.AlreadyExists(f"{file} exists; give --overwrite to replace it")
    with connect(url, token_file) as client:
        client.backup(file)
    print(f"saved {file} ({format_size(file.stat().st_size)})")


@app.command()
def restore(
    file: Path,
    data_dir: Annotated[
        Path, Option(envvar="ASYNCMR_DATA_DIR", help="The coordinator's data directory.")
    ],
) -> None:
    """Restore a backup into a stopped coordinator's directory. The old metadata is set aside."""
    from asyncmr.storage.metadata import backups

    if (data_dir / "coordinator").is_dir():  # This is the directory of `asyncmr cluster`.
        data_dir /= "coordinator"
    if set_aside := backups.restore(file, data_dir):
        print(f"the metadata that was there is now in {set_aside}")
    print(f"restored {file} to {data_dir}; start the coordinator on it")
