"""`asyncmr table`: the commands that work with tables and their rows."""

import codecs
import sys
from contextlib import closing
from datetime import datetime
from typing import Annotated, Any

import msgspec
from typer import Argument, Option

from asyncmr.base import limits, stored_values
from asyncmr.base.errors import InvalidRequest, NotFound
from asyncmr.base.units import format_size, parse_duration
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
from asyncmr.cli.values import Keys, Name, checked_text, parse_key, print_value

app = new_app("Work with the tables in a cluster.")

Key = Annotated[str, Argument(metavar="KEY")]
Cell = Annotated[str, Argument(metavar="CELL")]
Columns = Annotated[
    list[str] | None, Option(metavar="CELL,...", help="Only these cells. Repeatable.")
]
Expect = Annotated[
    str | None,
    Option(metavar="JSON", help="Fail unless these cells have these values. null expects none."),
]


def _object(text: str | bytes | None, what: str) -> Any:
    if text is None:
        return None
    found = stored_values.from_json(checked_text(text) if isinstance(text, str) else text, what)
    if not isinstance(found, dict):
        raise InvalidRequest(f"{what} must be a JSON object, not {text!r:.80}")
    return found


def _names(columns: list[str] | None) -> list[str] | None:
    if not columns:
        return None
    if "" in (names := ",".join(columns).split(",")):
        raise InvalidRequest("--columns has an empty name")
    return names


def _shown(value: Any) -> str:
    return stored_values.to_json(value).decode()


def _pairs(line: bytes) -> list[tuple[Any, Any]]:
    """Return the row of a line that `scan` printed, or none for a blank line."""
    from asyncmr.tables import changes

    if not (line := line.removeprefix(codecs.BOM_UTF8).strip()):
        return []
    row = stored_values.from_json(line, "it")
    if not (isinstance(row, dict) and row.keys() == {"key", "cells"}):
        raise InvalidRequest('it must be an object with just "key" and "cells"')
    key = stored_values.as_key(row["key"])
    changes.put(key, row["cells"])  # Checked here, where its line is known.
    return [(key, row["cells"])]


@app.command()
def create(
    name: Name,
    versions: Annotated[int, Option(help="How many versions of each cell to keep.")] = 1,
    ttl: Annotated[
        str | None, Option(metavar="DURATION", help="How long a cell lasts, such as 12h.")
    ] = None,
    splits: Annotated[
        list[str] | None,
        Option("--split", metavar="KEY", help="Start a region at this key. Repeatable."),
    ] = None,
    region_size: Annotated[
        str, Option(metavar="SIZE", help="The size at which a region splits.")
    ] = f"{limits.DEFAULT_REGION_BYTES // limits.MIB}MiB",
    families: Annotated[
        str | None, Option(metavar="JSON", help="The versions and ttl of each family of cells.")
    ] = None,
    keys: Keys = "text",
    url: Url = None,
    token_file: TokenFile = None,
) -> None:
    """Create a table."""
    with connect(url, token_file) as client:
        client.create_table(
            name,
            versions=versions,
            ttl=None if ttl is None else parse_duration(ttl),
            splits=[parse_key(split, keys) for split in splits or []],
            region_size=region_size,
            families=_object(families, "--families"),
        )


@app.command()
def ls(as_json: AsJson = False, url: Url = None, token_file: TokenFile = None) -> None:
    """List the tables."""
    with connect(url, token_file) as client:
        tables = client.tables()
    if as_json:
        print_json(tables)
    else:
        rows = [
            (format_size(t.size), t.region_count, format_time(t.created), t.name) for t in tables
        ]
        print_table([("SIZE", "REGIONS", "CREATED", "NAME"), *rows], right=(0, 1))


def _retention(versions: int, ttl: float | None) -> str:
    return f"{versions} version{'s' * (versions > 1)}, {f'ttl {ttl:.12g} s' if ttl else 'no ttl'}"


@app.command()
def info(
    name: Name, as_json: AsJson = False, url: Url = None, token_file: TokenFile = None
) -> None:
    """Show a table's settings and regions."""
    with connect(url, token_file) as client:
        found = client.table(name).info()
    if as_json:
        regions = list(map(msgspec.structs.asdict, found.regions))
        fields = msgspec.to_builtins(msgspec.structs.replace(found, regions=[]))
        print_value(fields | {"regions": regions})
        return
    print(f"table {name}: {format_size(found.size)}, {_retention(found.versions, found.ttl)}")
    for family, kept in found.families.items():
        print(f"family {family}: {_retention(kept.versions, kept.ttl)}")
    print(f"regions split at {format_size(found.region_size)}")
    rows = [
        (
            *("-" if key is None else _shown(key) for key in (region.start, region.stop)),
            format_size(region.size),
            region.worker or "(not served)",
        )
        for region in found.regions
    ]
    print_table([("START", "STOP", "SIZE", "WORKER"), *rows], right=(2,))


@app.command()
def put(
    name: Name,
    key: Annotated[
        str, Argument(metavar="KEY", help="Alone, - reads the JSON Lines that scan prints.")
    ],
    cells: Annotated[
        str | None, Argument(metavar="[CELLS]", help="A JSON object, or - for standard input.")
    ] = None,
    expect: Expect = None,
    keys: Keys = "text",
    url: Url = None,
    token_file: TokenFile = None,
) -> None:
    """Set some cells of a row and keep its others, or put many rows from standard input."""
    if cells is None and key != "-":
        raise InvalidRequest("""give the cells after the key, such as '{"city": "Oslo"}'""")
    if cells is None and expect is not None:
        raise InvalidRequest("--expect goes with a single row")
    with connect(url, token_file) as client:
        table = client.table(name)
        if cells is None:
            table.info()  # A missing table is an error at once, even if no row ever comes.
            stored = line_input.store_lines(sys.stdin.fileno(), _pairs, table.put_many, "rows")
            say(f"rows stored: {stored:,}")
        else:
            row = _object(sys.stdin.buffer.read() if cells == "-" else cells, "the row")
            table.put(parse_key(key, keys), row, expect=_object(expect, "--expect"))


@app.command()
def get(
    name: Name,
    key: Key,
    columns: Columns = None,
    keys: Keys = "text",
    url: Url = None,
    token_file: TokenFile = None,
) -> None:
    """Print a row's cells as JSON. Exits with 1 if there are none."""
    with connect(url, token_file) as client:
        cells = client.table(name).get(wanted := parse_key(key, keys), columns=_names(columns))
    if cells is None:
        what = "such cells in the row" if columns else "row"
        raise NotFound(f"the table {name} has no {what} {wanted!r:.80}")
    print_value(cells)


@app.command()
def scan(
    name: Name,
    start: Annotated[str | None, Option(metavar="KEY", help="The lowest key.")] = None,
    stop: Annotated[str | None, Option(metavar="KEY", help="Only keys below this.")] = None,
    prefix: Annotated[
        str | None, Option(metavar="KEY", help="Only keys that start with this.")
    ] = None,
    columns: Columns = None,
    limit: Annotated[int | None, Option(help="The most rows to print.", min=0)] = None,
    reverse: Annotated[bool, Option("--reverse", help="Print the same range backwards.")] = False,
    keys: Keys = "text",
    url: Url = None,
    token_file: TokenFile = None,
) -> None:
    """Print rows in the order of their keys, as JSON Lines of {"key", "cells"}."""
    with connect(url, token_file) as client:
        rows: Any = client.table(name).scan(
            parse_key(start, keys),
            parse_key(stop, keys),
            prefix=parse_key(prefix, keys),
            columns=_names(columns),
            limit=limit,
            reverse=reverse,
        )
        with closing(rows):
            for key, cells in rows:
                print_value({"key": key, "cells": cells})
    sys.stdout.flush()  # At exit, Python would complain of a closed pipe.


@app.command()
def delete(
    name: Name,
    key: Key,
    columns: Columns = None,
    expect: Expect = None,
    keys: Keys = "text",
    url: Url = None,
    token_file: TokenFile = None,
) -> None:
    """Delete a row, or some of its cells. A row that is missing is no error."""
    with connect(url, token_file) as client:
        client.table(name).delete(
            parse_key(key, keys), columns=_names(columns), expect=_object(expect, "--expect")
        )


@app.command()
def increment(
    name: Name,
    key: Key,
    cell: Cell,
    by: Annotated[str, Option(metavar="NUMBER", help="How much to add.")] = "1",
    keys: Keys = "text",
    url: Url = None,
    token_file: TokenFile = None,
) -> None:
    """Add to a number, which starts at 0, and print the sum."""
    amount = stored_values.from_json(by, "--by")
    with connect(url, token_file) as client:
        print_value(client.table(name).increment(parse_key(key, keys), cell, amount))


@app.command()
def history(
    name: Name,
    key: Key,
    cell: Cell,
    keys: Keys = "text",
    as_json: AsJson = False,
    url: Url = None,
    token_file: TokenFile = None,
) -> None:
    """Show a cell's versions, newest first."""
    with connect(url, token_file) as client:
        versions = client.table(name).history(parse_key(key, keys), cell)
    if as_json:
        print_value(versions)
    else:
        rows = [
            (f"{datetime.fromtimestamp(time):%Y-%m-%d %H:%M:%S.%f}", _shown(value))
            for time, value in versions
        ]
        print_table([("TIME", "VALUE"), *rows])


@app.command()
def drop(name: Name, url: Url = None, token_file: TokenFile = None) -> None:
    """Move a table to the trash."""
    with connect(url, token_file) as client:
        client.drop_table(name)


@app.command()
def restore(name: Name, url: Url = None, token_file: TokenFile = None) -> None:
    """Bring back the table that was last dropped or overwritten under this name.

    A table that has the name now goes to the trash in its place.
    """
    with connect(url, token_file) as client:
        client.restore_table(name)
