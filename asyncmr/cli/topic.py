"""`asyncmr topic`: the commands that work with topics and their records."""

import sys
from functools import partial
from itertools import islice
from typing import Annotated

from msgspec.structs import asdict
from typer import Option

from asyncmr.base.units import format_days, format_size, parse_duration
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
from asyncmr.cli.values import Keys, Name, parse_key, print_value
from asyncmr.topics import api, lines
from asyncmr.topics.access import offset_from_text
from asyncmr.topics.lines import LineFormat

app = new_app("Work with the topics in a cluster.")


@app.command()
def create(
    name: Name,
    partitions: Annotated[int, Option(help="How many logs the topic is made of.")] = 1,
    retention: Annotated[
        str, Option(metavar="DURATION", help="How long records are kept, such as 12h or inf.")
    ] = format_days(api.WEEK_S),
    retention_size: Annotated[
        str | None, Option(metavar="SIZE", help="How much each partition keeps.")
    ] = None,
    url: Url = None,
    token_file: TokenFile = None,
) -> None:
    """Create a topic."""
    seconds = None if retention == "inf" else parse_duration(retention)
    with connect(url, token_file) as client:
        client.create_topic(
            name, partitions=partitions, retention=seconds, retention_size=retention_size
        )


@app.command()
def ls(as_json: AsJson = False, url: Url = None, token_file: TokenFile = None) -> None:
    """List the topics."""
    with connect(url, token_file) as client:
        topics = client.topics()
    if as_json:
        print_json(topics)
    else:
        rows = [(format_size(t.size), t.partitions, format_time(t.created), t.name) for t in topics]
        print_table([("SIZE", "PARTITIONS", "CREATED", "NAME"), *rows], right=(0, 1))


@app.command()
def info(
    name: Name, as_json: AsJson = False, url: Url = None, token_file: TokenFile = None
) -> None:
    """Show a topic's settings, and the offsets at which its partitions start and end."""
    with connect(url, token_file) as client:
        found = client.topic(name).info()
    if as_json:
        print_json(found)
        return
    kept = f"for {found.retention:.12g} s" if found.retention else "for ever"
    if found.retention_size:
        kept += f", up to {format_size(found.retention_size)} in each partition"
    print(f"topic {name}: {format_size(found.size)}, kept {kept}")
    workers = [worker or "(not served)" for worker in found.workers]
    rows = zip(
        range(found.partitions), found.start_offsets, found.end_offsets, workers, strict=True
    )
    print_table([("PARTITION", "START", "END", "WORKER"), *rows], right=(0, 1, 2))


@app.command()
def append(
    name: Name,
    key: Annotated[
        str | None, Option(help="The records' key. It keeps them in one partition, and in order.")
    ] = None,
    format_: Annotated[
        LineFormat, Option("--format", help="Whether a line is text, a JSON value or bytes.")
    ] = "text",
    keys: Keys = "text",
    url: Url = None,
    token_file: TokenFile = None,
) -> None:
    """Append a record for each line of standard input, as the lines arrive."""
    with connect(url, token_file) as client:
        store = partial(client.topic(name).append, key=parse_key(key, keys))
        store([])  # A missing topic is an error at once, even if no line ever comes.
        parse = partial(lines.values_of, format_=format_)
        stored = line_input.store_lines(sys.stdin.fileno(), parse, store, "records")
    say(f"records stored: {stored:,}")


def _print_line(record: api.Record) -> None:
    line = record.value
    if isinstance(line, str):
        line = line.encode(errors="backslashreplace")
    if isinstance(line, bytes):
        sys.stdout.buffer.write(line + b"\n")
    else:
        print_value(line)


@app.command()
def read(
    name: Name,
    partition: Annotated[int | None, Option(help="Read only this partition.")] = None,
    offset: Annotated[
        str, Option(metavar="N|earliest|latest", help="Where to start in each partition.")
    ] = "earliest",
    follow: Annotated[bool, Option("--follow", "-f", help="Wait for more records.")] = False,
    limit: Annotated[int | None, Option(help="The most records to print.", min=0)] = None,
    values: Annotated[
        bool, Option("--values", help="Print only the values, with text and bytes as they are.")
    ] = False,
    url: Url = None,
    token_file: TokenFile = None,
) -> None:
    """Print records as JSON Lines of {"partition", "offset", "key", "value"}."""
    start = offset_from_text(offset)
    left = sys.maxsize if limit is None else limit
    with connect(url, token_file) as client:
        for records in client.topic(name)._pages(partition, start, follow) if left else ():
            for record in islice(records, left):
                _print_line(record) if values else print_value(asdict(record))
                left -= 1
            sys.stdout.flush()
            if not left:
                break


@app.command()
def drop(name: Name, url: Url = None, token_file: TokenFile = None) -> None:
    """Move a topic to the trash."""
    with connect(url, token_file) as client:
        client.drop_topic(name)


@app.command()
def restore(name: Name, url: Url = None, token_file: TokenFile = None) -> None:
    """Bring back the topic that was last dropped or overwritten under this name.

    A topic that has the name now goes to the trash in its place.
    """
    with connect(url, token_file) as client:
        client.restore_topic(name)
