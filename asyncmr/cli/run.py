"""`asyncmr run`, which submits a job and follows it."""

from typing import Annotated, Literal

import typer
from typer import Option

from asyncmr.cli import flags, progress, running
from asyncmr.cli.common import TokenFile, Url, say


def run(
    context: typer.Context,
    job: flags.Job,
    inputs: flags.Inputs = None,
    named_inputs: flags.NamedInputs = None,
    output: Annotated[
        str | None,
        Option(
            "-o",
            "--output",
            metavar="PATH",
            help="A directory, table://NAME, topic://NAME or index://NAME. The default is stdout.",
        ),
    ] = None,
    reducers: Annotated[
        int | None, Option("-r", "--reducers", help="How many reducers. 0 makes the job map-only.")
    ] = None,
    params: flags.Params = None,
    files: flags.Files = None,
    overwrite: flags.Overwrite = None,
    output_mode: flags.OutputMode = None,
    partitions: Annotated[
        list[str] | None,
        Option(metavar="DIR", help="With --output-mode partitions, one to replace. Repeatable."),
    ] = None,
    part_suffix: flags.PartSuffix = None,
    requirements: flags.Requirements = None,
    name: flags.Name = None,
    input_format: flags.InputFormat = None,
    encoding: flags.Encoding = None,
    delimiter: flags.Delimiter = None,
    record_delimiter: flags.RecordDelimiter = None,
    skip_rows: flags.SkipRows = None,
    max_bad_records: Annotated[
        int | None, Option(metavar="N", help="Skip up to N bad records, and list them in _rejects.")
    ] = None,
    max_bad_files: Annotated[
        int | None,
        Option(metavar="N", help="Skip up to N unreadable files, and list them in _rejects."),
    ] = None,
    output_format: Annotated[
        str | None,
        Option(metavar="FORMAT", help="text (the default), csv, tsv, jsonl, msgpack or parquet."),
    ] = None,
    compression: Annotated[
        str | None, Option(help="Compress the output with gzip, bz2, xz, zstd or deflate.")
    ] = None,
    escape_formulas: Annotated[
        bool | None,
        Option(
            "--escape-formulas/--no-escape-formulas",
            help="Escape CSV cells that a spreadsheet would take for formulas.",
        ),
    ] = None,
    cell: Annotated[
        str | None,
        Option(metavar="NAME", help="The cell of an output table for values that are not dicts."),
    ] = None,
    ordered: Annotated[
        bool | None, Option("--ordered/--no-ordered", help="Sort keys across the part files.")
    ] = None,
    secondary_sort: Annotated[
        bool | None,
        Option(
            "--secondary-sort/--no-secondary-sort",
            help="Treat keys as (group, order), and reduce each group in order.",
        ),
    ] = None,
    memory: Annotated[
        str | None, Option(metavar="SIZE", help="The size of each task's sort buffer.")
    ] = None,
    split_size: Annotated[
        str | None, Option(metavar="SIZE", help="How much input each map task reads.")
    ] = None,
    replication: Annotated[
        int | None, Option(help="How many copies of the output to keep.")
    ] = None,
    max_attempts: flags.MaxAttempts = None,
    task_timeout: flags.TaskTimeout = None,
    task_cpus: flags.TaskCpus = None,
    task_gpus: flags.TaskGpus = None,
    task_memory: flags.TaskMemory = None,
    speculative: Annotated[
        bool | None,
        Option(
            "--speculative/--no-speculative",
            help="Start a second attempt of a slow task on another worker.",
        ),
    ] = None,
    queue: flags.Queue = None,
    follow: Annotated[
        bool | None,
        Option(
            "--follow/--no-follow",
            help="With --no-follow, a continuous job ends once it has taken what has arrived.",
        ),
    ] = None,
    flush: Annotated[
        bool | None, Option("--flush/--no-flush", help="With --no-follow, close open windows too.")
    ] = None,
    reset: Annotated[
        bool | None,
        Option("--reset/--no-reset", help="Start a continuous job afresh, without its checkpoint."),
    ] = None,
    engine: Annotated[
        Literal["asyncmr", "spark"], Option(help="The engine that runs the tasks.")
    ] = "asyncmr",
    master: Annotated[
        str | None, Option(metavar="URL", help="The Spark master, for --engine spark.")
    ] = None,
    detach: flags.Detach = False,
    local: flags.Local = False,
    slots: flags.Slots = None,
    url: Url = None,
    token_file: TokenFile = None,
) -> None:
    """Run a job, on local files or with --url on a cluster."""
    options, sources = flags.options_of(context), flags.inputs_of(inputs, named_inputs)
    if engine == "spark":
        from asyncmr.engines import spark

        for flag, value in {
            "--url": url and not local,
            "--detach": detach,
            "--slots": slots,
        }.items():
            if value:
                raise typer.BadParameter(f"--engine spark cannot honour {flag}")
        say(f"running on Spark at {master or 'its configured master'}")
        progress.report(spark.run(job, sources, output, options, master))
        return
    if master:
        raise typer.BadParameter("--master goes with --engine spark")
    if detach and (local or not url or not output):
        raise typer.BadParameter("--detach needs a cluster and an --output")
    with running.session(url, token_file, local, slots) as session:
        session.follow(session.submit(job, sources, output, **options), detach)
