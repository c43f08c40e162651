"""`asyncmr fs`: the commands that work with the files in a cluster."""

import re
import shutil
import sys
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from posixpath import basename, join
from typing import IO, TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from asyncmr.base import compression, paths
from asyncmr.base.errors import AlreadyExists, Conflict, NotFound
from asyncmr.base.units import format_size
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
    say,
)
from asyncmr.wire import api

if TYPE_CHECKING:
    from asyncmr.client.blocking import Client

app = new_app("Work with the files in a cluster.")

Patterns = Annotated[list[str], Argument(metavar="PATH...", help="Paths or globs in the cluster.")]
OptionalPatterns = Annotated[list[str] | None, Argument(metavar="[PATH]...")]
Overwrite = Annotated[bool, Option("-f", "--overwrite", help="Replace files that exist.")]
Human = Annotated[bool, Option("-h", "--human", help="Show sizes with units.")]
Recursive = Annotated[bool, Option("-r", "-R", "--recursive", help="Go into directories.")]


_HADOOP_NAMES = {
    "copyFromLocal": ["put"],
    "copyToLocal": ["get"],
    "lsr": ["ls", "-R"],
    "rmr": ["rm", "-r"],
    "dus": ["du", "-s"],
    "help": ["--help"],
}


def respelled(words: list[str]) -> list[str]:
    """Translate `hadoop fs` arguments, such as `-ls` and `hdfs://host/path`, into ours."""
    words = [re.sub("^hdfs:(//[^/]*|(?=/))", "", word) for word in words]
    words = ["--skip-trash" if word == "-skipTrash" else word for word in words]
    if words and re.match("-[a-z]", words[0]):
        return [*_HADOOP_NAMES.get(words[0][1:], [words[0][1:]]), *words[1:]]
    return words


def _expand(client: "Client", patterns: list[str]) -> list[str]:
    found = []
    for pattern in patterns:
        if not (matches := client.glob(pattern)):
            raise NotFound(f"{paths.normalize(pattern)} does not exist")
        # With **, a directory and what is in it may both match. Commands go into directories.
        named = set(matches)
        found += [path for path in matches if named.isdisjoint(paths.ancestors(path))]
    return found


def _is_directory(client: "Client", path: str) -> bool:
    return path.endswith("/") or (client.exists(path) and client.stat(path).type == "directory")


@app.command()
def put(
    sources: Annotated[list[Path], Argument(metavar="LOCAL...", help="- is standard input.")],
    target: Annotated[str, Argument(metavar="PATH")],
    replication: Annotated[int | None, Option(help="How many copies to keep.")] = None,
    block_size: Annotated[str | None, Option(metavar="SIZE")] = None,
    overwrite: Overwrite = False,
    url: Url = None,
    token_file: TokenFile = None,
) -> None:
    """Upload files or directories. They go to PATH, or into it if it is a directory."""
    from asyncmr.client.trees import local_tree

    with connect(url, token_file) as client:
        goes_inside = len(sources) > 1 or _is_directory(client, target)
        for source in sources:
            is_stdin = str(source) == "-"
            name = source.resolve().name if source.name in ("", "..") else source.name
            if source.is_dir():
                total: int | None = sum(file.size or 0 for file in local_tree(source)[0])
            else:
                total = None if is_stdin else source.stat().st_size
            with progress.transfer(str(source), total) as advance:
                client.upload(
                    _own_stdin() if is_stdin else source,
                    join(target, name) if goes_inside and not is_stdin else target,
                    replication=replication,
                    block_size=block_size,
                    overwrite=overwrite,
                    on_bytes=advance,
                )


def _own_stdin() -> IO[bytes]:
    """Open stdin anew, since Python aborts at exit if a thread is still reading `sys.stdin`."""
    return open(sys.stdin.fileno(), "rb", closefd=False)


def _check_free(target: Path, overwrite: bool) -> None:
    if target.exists() and not overwrite and not target.is_char_device() and not target.is_fifo():
        raise AlreadyExists(f"{target} already exists; give --overwrite to replace it")


@app.command()
def get(
    arguments: Annotated[list[str], Argument(metavar="PATH... [LOCAL]")],
    overwrite: Overwrite = False,
    url: Url = None,
    token_file: TokenFile = None,
) -> None:
    """Download files or directories. They go to LOCAL, or into it if it is a directory."""
    *patterns, local = arguments if len(arguments) > 1 else [*arguments, "."]
    with connect(url, token_file) as client:
        sources = _expand(client, patterns)
        goes_inside = len(sources) > 1 or local.endswith("/") or Path(local).is_dir()
        for path in sources:
            target = Path(local, basename(path)) if goes_inside else Path(local)
            _check_free(target, overwrite)
            with progress.transfer(path, client.usage(path).size) as advance:
                client.download(path, target, merge=False, on_bytes=advance)


@app.command()
def getmerge(
    patterns: Patterns,
    local: Path,
    overwrite: Overwrite = False,
    url: Url = None,
    token_file: TokenFile = None,
) -> None:
    """Download a directory's files as one file. Skips names that start with _ or a dot."""
    with connect(url, token_file) as client:
        sources = _expand(client, patterns)
        _check_free(local, overwrite)
        total = sum(client.usage(path).size for path in sources)
        with progress.transfer(patterns[0], total) as advance:
            client.download(sources, local, on_bytes=advance)


@app.command()
def cat(patterns: Patterns, url: Url = None, token_file: TokenFile = None) -> None:
    """Print files, or the files of a directory one after another."""
    with connect(url, token_file) as client, client.open(_expand(client, patterns)) as file:
        shutil.copyfileobj(file, sys.stdout.buffer, 1 << 20)
    sys.stdout.flush()


@app.command()
def text(patterns: Patterns, url: Url = None, token_file: TokenFile = None) -> None:
    """Print files as cat does, but decompress them."""
    with connect(url, token_file) as client:
        files = (file for top in _expand(client, patterns) for file in _files(client, top))
        for _, group in groupby(files, _joined_with):
            first, *rest = group
            name = f"a part from {first} to {rest[-1]}" if rest else first
            with client.open([first, *rest]) as file:
                shutil.copyfileobj(compression.inflated(file, name), sys.stdout.buffer, 1 << 20)
    sys.stdout.flush()


def _joined_with(path: str) -> object:
    """Return a grouping key that puts a job's parts together, so that one header is printed."""
    return (compression.codec_of(path),) if basename(path).startswith("part-") else path


def _files(client: "Client", top: str) -> Iterator[str]:
    for path, entry in _listing(client, top, recursive=True):
        is_hidden = any(map(paths.is_hidden, path.removeprefix(top).split("/")))
        if entry.size and not is_hidden:
            yield path


@app.command()
def test(
    path: str,
    directory: Annotated[bool, Option("-d", help="It must be a directory.")] = False,
    file: Annotated[bool, Option("-f", help="It must be a file.")] = False,
    exists: Annotated[bool, Option("-e", help="It must exist; the default.")] = False,
    url: Url = None,
    token_file: TokenFile = None,
) -> None:
    """Exit with 1 unless the path exists."""
    with connect(url, token_file) as client:
        kinds = {client.stat(found).type for found in client.glob(path)}
    if not kinds or (directory and "file" in kinds) or (file and "directory" in kinds):
        raise typer.Exit(1)


def _listing(client: "Client", path: str, recursive: bool) -> Iterator[tuple[str, api.Entry]]:
    is_directory = client.stat(path).type == "directory"
    for entry in client.ls(path):
        inner = join(path, entry.name) if is_directory else path
        yield inner, entry
        if recursive and entry.type == "directory":
            yield from _listing(client, inner, recursive)


@app.command()
def ls(
    patterns: OptionalPatterns = None,
    recursive: Recursive = False,
    human: Human = False,
    url: Url = None,
    token_file: TokenFile = None,
) -> None:
    """List files and directories. The columns are kind, copies, size, time and path."""
    with connect(url, token_file) as client:
        tops = _expand(client, patterns or ["/"])
        rows = [
            (
                "d" if entry.type == "directory" else "-",
                entry.replication or "-",
                format_size(entry.size) if human else entry.size,
                format_time(entry.modified),
                path,
            )
            for top in tops
            for path, entry in _listing(client, top, recursive)
        ]
    print_table(rows, right=[1, 2])


@app.command()
def stat(patterns: Patterns, url: Url = None, token_file: TokenFile = None) -> None:
    """Describe paths as JSON, with the locations of their blocks."""
    with connect(url, token_file) as client:
        for path in _expand(client, patterns):
            print_json(client.stat(path))


@app.command()
def du(
    patterns: OptionalPatterns = None,
    summary: Annotated[bool, Option("-s", "--summary", help="Only the total.")] = False,
    human: Human = False,
    url: Url = None,
    token_file: TokenFile = None,
) -> None:
    """Show how much space paths take.

    Each line has the size, the size with all copies, and the path. A directory's entries come
    first, and then its total.
    """
    show = format_size if human else str
    with connect(url, token_file) as client:
        rows = []
        for top in _expand(client, patterns or ["/"]):
            inner = (
                [] if summary else [path for path, _ in _listing(client, top, False) if path != top]
            )
            for usage in map(client.usage, [*inner, top]):
                rows.append((show(usage.size), show(usage.replicated_size), usage.path))
    print_table(rows, right=[0, 1])


@app.command()
def mkdir(
    targets: Annotated[list[str], Argument(metavar="PATH...")],
    parents: Annotated[bool, Option("-p", help="Accepted; parents are always made.")] = False,
    url: Url = None,
    token_file: TokenFile = None,
) -> None:
    """Make directories, with their parents."""
    with connect(url, token_file) as client:
        for path in targets:
            client.mkdir(path)


@app.command()
def mv(patterns: Patterns, target: str, url: Url = None, token_file: TokenFile = None) -> None:
    """Move paths to TARGET, or into it if it is a directory."""
    with connect(url, token_file) as client:
        sources = _expand(client, patterns)
        if target.endswith("/"):
            client.mkdir(target)
        if len(sources) > 1 and not _is_directory(client, target):
            raise Conflict(f"{target} is not a directory")
        for path in sources:
            client.rename(path, target)


@app.command()
def rm(
    patterns: Patterns,
    recursive: Recursive = False,
    force: Annotated[bool, Option("-f", "--force", help="Ignore what does not exist.")] = False,
    skip_trash: Annotated[bool, Option("--skip-trash", help="Free the space at once.")] = False,
    url: Url = None,
    token_file: TokenFile = None,
) -> None:
    """Move paths to the trash."""
    with connect(url, token_file) as client:
        for path in _expand(client, [p for p in patterns if not force or client.glob(p)]):
            client.delete(path, recursive=recursive, skip_trash=skip_trash)


@app.command()
def restore(
    path: str,
    to: Annotated[str | None, Option(metavar="PATH", help="Put it here instead.")] = None,
    entry: Annotated[int | None, Option("--id", help="An older version, from `fs trash`.")] = None,
    url: Url = None,
    token_file: TokenFile = None,
) -> None:
    """Bring back a deleted or overwritten path. What is there now goes to the trash."""
    with connect(url, token_file) as client:
        client.restore(path, to=to, id=entry)


@app.command()
def trash(
    empty: Annotated[bool, Option("--empty", help="Delete it all for good.")] = False,
    url: Url = None,
    token_file: TokenFile = None,
) -> None:
    """List what can be restored, and until when."""
    with connect(url, token_file) as client:
        if empty:
            client.empty_trash()
        rows = [
            (e.id, format_time(e.deleted), format_time(e.expires), e.path) for e in client.trash()
        ]
    print_table([("ID", "DELETED", "KEPT UNTIL", "PATH"), *rows])


@app.command()
def setrep(
    replication: int,
    patterns: Patterns,
    recursive: Annotated[bool, Option("-R", help="Accepted; it is always recursive.")] = False,
    url: Url = None,
    token_file: TokenFile = None,
) -> None:
    """Set how many copies the files under each path have."""
    with connect(url, token_file) as client:
        for path in _expand(client, patterns):
            client.set_replication(path, replication)


@app.command()
def fsck(
    purge: Annotated[
        bool, Option("--purge", help="Delete the blocks that the metadata does not know.")
    ] = False,
    as_json: AsJson = False,
    url: Url = None,
    token_file: TokenFile = None,
) -> None:
    """Check that every block has its copies. Exits with 1 if not."""
    with connect(url, token_file) as client:
        health = client.fsck(purge=purge)
    if as_json:
        print_json(health)
    else:
        print(
            f"{'healthy' if health.healthy else 'NOT healthy'}: {health.blocks} blocks, "
            f"{health.missing_blocks} missing, {health.under_replicated_blocks} under-replicated, "
            f"{health.surplus_blocks} with surplus copies, {health.unknown_blocks} unknown"
        )
        for path in health.damaged_files:
            print(f"damaged: {path}")
        if (unlisted := health.damaged_total - len(health.damaged_files)) > 0:
            print(f"{unlisted:,} more are damaged; the status page lists them all")
        for warning in health.warnings:
            say(f"warning: {warning}")
    raise typer.Exit(0 if health.healthy else 1)
