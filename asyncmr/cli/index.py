"""`asyncmr index`: the commands that work with indexes and their documents."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from asyncmr.base.errors import NotFound
from asyncmr.base.units import format_size
from asyncmr.cli import line_input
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
from asyncmr.cli.values import Name, print_value
from asyncmr.search import documents
from asyncmr.search.api import IndexSettings
from asyncmr.search.fields import Fields

app = new_app("Work with the search indexes in a cluster.")


@app.command()
def create(
    name: Name,
    fields: Annotated[
        list[str],
        Option(
            "-f",
            "--field",
            metavar="NAME=TYPE",
            help="TYPE is text, text:LANGUAGE, keyword, int, float, bool or date. Repeatable.",
        ),
    ],
    shards: Annotated[int, Option(help="How many parts the index is cut into.")] = 1,
    url: Url = None,
    token_file: TokenFile = None,
) -> None:
    """Create an index."""
    for word in (word for word in fields if "=" not in word):
        raise BadParameter(f"write --field NAME=TYPE, not {word!r}")
    types = {field: kind for field, _, kind in (word.rpartition("=") for word in fields)}
    with connect(url, token_file) as client:
        client.create_index(name, fields=types, shards=shards)


@app.command()
def ls(as_json: AsJson = False, url: Url = None, token_file: TokenFile = None) -> None:
    """List the indexes."""
    with connect(url, token_file) as client:
        indexes = client.indexes()
    if as_json:
        print_json(indexes)
    else:
        rows = [(format_size(i.size), i.shards, format_time(i.created), i.name) for i in indexes]
        print_table([("SIZE", "SHARDS", "CREATED", "NAME"), *rows], right=(0, 1))


@app.command()
def info(
    name: Name, as_json: AsJson = False, url: Url = None, token_file: TokenFile = None
) -> None:
    """Show an index's fields, and how many documents it has."""
    with connect(url, token_file) as client:
        found = client.index(name).info()
    if as_json:
        print_json(found)
        return
    workers = ", ".join(worker or "(not served)" for worker in found.workers)
    count = f"{found.documents:,} document{'s' * (found.documents != 1)}"
    print(f"index {name}: {count}, {format_size(found.size)}, on {workers}")
    print_table([("FIELD", "TYPE"), *found.fields.items()])


@app.command()
def add(
    name: Name,
    file: Annotated[Path | None, Argument(metavar="[FILE]", help="The default is stdin.")] = None,
    url: Url = None,
    token_file: TokenFile = None,
) -> None:
    """Add or replace a document for each line of JSON Lines. Each needs an "id"."""
    with (
        connect(url, token_file) as client,
        file.open("rb") if file else nullcontext(sys.stdin) as lines,
    ):
        index = client.index(name)
        fields = Fields(IndexSettings(fields=index.info().fields))

        def parse(line: bytes) -> list[documents.Change]:
            for change in (changes := documents.of_line(line)):
                documents.check(fields, change)  # Here its line is known.
            return changes

        def store(changes: list[documents.Change]) -> None:
            index._write(documents.batches(changes))

        stored = line_input.store_lines(lines.fileno(), parse, store, "documents")
        index.refresh()
    say(f"documents stored: {stored:,}")


@app.command()
def get(
    name: Name,
    id: Annotated[str, Argument(metavar="ID")],
    url: Url = None,
    token_file: TokenFile = None,
) -> None:
    """Print a document's fields as JSON. Exits with 1 if there is no such document."""
    with connect(url, token_file) as client:
        fields = client.index(name).get(id)
    if fields is None:
        raise NotFound(f"the index {name} has no document {id!r:.80}")
    print_value(fields)


@app.command()
def delete(
    name: Name,
    ids: Annotated[list[str], Argument(metavar="ID...")],
    url: Url = None,
    token_file: TokenFile = None,
) -> None:
    """Delete documents."""
    with connect(url, token_file) as client:
        client.index(name).delete(ids)
        client.index(name).refresh()


@app.command()
def drop(name: Name, url: Url = None, token_file: TokenFile = None) -> None:
    """Move an index to the trash."""
    with connect(url, token_file) as client:
        client.drop_index(name)


@app.command()
def restore(name: Name, url: Url = None, token_file: TokenFile = None) -> None:
    """Bring back the index that was last dropped or overwritten under this name."""
    with connect(url, token_file) as client:
        client.restore_index(name)
