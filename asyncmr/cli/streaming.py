"""`asyncmr streaming`. Hadoop's options have a single dash, so typer does not parse them."""

import argparse
import os
import tempfile
from pathlib import Path

import typer

from asyncmr.base.errors import InvalidRequest
from asyncmr.cli import running
from asyncmr.cli.common import say

USAGE = """Run a Hadoop Streaming job: asyncmr streaming [--url URL | --local] OPTIONS

  -input PATH            A file, directory, glob or comma-separated list; repeatable
  -output PATH           The output directory; the default is stdout
  -mapper, -combiner, -reducer COMMAND
                         The programs to run; the reducer may also be NONE or aggregate
  -numReduceTasks N      How many reducers; 0 makes the job map-only
  -file PATH, -files PATH[#NAME],..., -archives PATH[#NAME],...
                         Put these in each task's directory
  -D NAME=VALUE          Set a property; -jobconf and -conf FILE also set properties
  -cmdenv NAME=VALUE     Set an environment variable
  -inputformat CLASS     TextInputFormat, KeyValueTextInputFormat or NLineInputFormat
  -partitioner CLASS     KeyFieldBasedPartitioner
  -lazyOutput            Write no empty part files
  -background            Print the job's id and return

  --url URL, --token-file FILE, --local, --slots N, --overwrite
                         These work as they do for `asyncmr run`"""


def streaming(context: typer.Context) -> None:
    """Run a Hadoop Streaming job, with Hadoop's own arguments."""
    from asyncmr.hadoop import arguments

    parser = argparse.ArgumentParser("asyncmr streaming", add_help=False, allow_abbrev=False)
    parser.add_argument("--url", default=os.environ.get("ASYNCMR_URL"))
    parser.add_argument("--token-file", type=Path)
    parser.add_argument("--slots", type=int)
    parser.add_argument("--local", action="store_true")
    parser.add_argument("--overwrite", action="store_true")
    own, hadoops = parser.parse_known_args(context.args)
    given = arguments.parse(hadoops)
    if given.keys() & {"help", "info"}:
        print(USAGE)
        return
    if not given:
        say(USAGE)
        raise typer.Exit(2)
    if own.slots is not None and own.slots < 1:
        raise InvalidRequest(f"--slots must be 1 or more, not {own.slots}")
    is_embedded = own.local or not own.url
    with tempfile.TemporaryDirectory(prefix="asyncmr-") as scratch:
        found = arguments.translate(given, is_embedded, Path(scratch))
        with running.session(own.url, own.token_file, own.local, own.slots) as session:
            options = found.options | {"overwrite": own.overwrite}
            handle = session.submit(found.job, found.inputs, found.output, **options)
            session.follow(handle, detach="background" in given and not is_embedded)
