"""Compare batch jobs with column engines in one run: batches.py [--repeat N] [NAME...]

A time is reported only if the output equals the peer's.
"""

import os
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import data
import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq
import run
from contenders import cluster, timed
from run import Comparison, Output

import asyncmr

HERE = Path(__file__).parent
INPUTS = {"parquet": data.sales, "csv": lambda: data.sales("csv"), "sentences": data.sentences}
# Ray and Daft report their usage unless told not to, so they also get no network.
OFFLINE = "unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"


class Revenue(asyncmr.BatchJob):
    schema = {"cents": "int64", "quantity": "int64"}
    reduce = {"revenue": ("amount", "sum")}

    def __init__(self, key, input_format):
        self.group_by, self.columns = [key], [key, "cents", "quantity"]
        self.input_format = input_format
        self.schema = self.schema | ({key: "int64"} if key == "customer" else {})

    def __repr__(self):
        return f"Revenue({self.group_by[0]})"

    def map(self, batch):
        batch, [key] = batch.filter(pc.field("quantity") > 2), self.group_by
        yield {key: batch[key], "amount": pc.multiply(batch["cents"], batch["quantity"])}


@dataclass(frozen=True)
class Ours:
    """The second of two runs, as for the peers, until its output is committed on both workers."""

    job: Any
    source: str

    def __call__(self, target):
        with cluster(target.with_name("cluster")) as client:
            client.upload(INPUTS[self.source](), "/in")
            for _ in range(2):
                started = time.perf_counter()
                client.run(self.job, "/in", "/out", overwrite=True)
                seconds = time.perf_counter() - started
            parts = [client.stat(path) for path in client.glob("/out/part-*")]
            assert all(len(block.workers) == 2 for part in parts for block in part.blocks)
            client.download("/out", target, merge=False)
        return seconds


@dataclass(frozen=True)
class Peer:
    label: str
    key: str
    source: str

    def __call__(self, target):
        name = self.label.split()[0].lower().replace("bare", "model")
        python = (
            [*OFFLINE, os.environ["PEERS_PYTHON"]] if name in ("ray", "daft") else [sys.executable]
        )
        arguments = name, self.key, INPUTS[self.source](), target
        return float(timed([*python, HERE / "column_peers.py", *arguments])[1].split()[-1])


def revenue(name, key, source, *others):
    peers = [Peer(label, key, source) for label in (*others, "Spark DataFrames", "DuckDB")]
    return Comparison(name, Ours(Revenue(key, source), source), peers)


COMPARISONS = [
    revenue("revenue", "customer", "parquet", "Ray Data", "Daft"),
    revenue("revenue-csv", "customer", "csv"),
    revenue("revenue-text-keys", "name", "parquet"),
    revenue("revenue-50-groups", "region", "parquet"),
    Comparison(
        "embeddings",
        Ours(HERE.parent / "examples/embeddings.py", "sentences"),
        [Peer("Bare model", "id", "sentences")],
    ),
]


def fingerprint(folder):
    """Of the rows, in order of their first column."""
    table = pq.read_table(sorted(folder.glob("[!._]*.parquet")))
    keys, values = table.sort_by(table.schema.names[0]).columns
    values = pc.list_flatten(values) if hasattr(values.type, "list_size") else values
    return Output(len(table), hash((*keys.to_pylist(), np.asarray(values).tobytes())))


if __name__ == "__main__":
    run.main(COMPARISONS, lambda source: INPUTS[source](), fingerprint, __doc__)
