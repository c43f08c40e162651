"""One batch job on one peer, on two cores: column_peers.py PEER KEY IN OUT

Prints the seconds of the second of two runs in one process.
"""

import os
import shutil
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from sql_peers import spark_session

os.environ.update(RAY_USAGE_STATS_ENABLED="0", DO_NOT_TRACK="true", SPARK_LOCAL_IP="127.0.0.1")
CSV_TYPES = "customer long, name string, region string, cents long, quantity long, note string"


def spark(key, source, target):
    from pyspark.sql import functions

    read = spark_session().read
    sales = read.csv(source, CSV_TYPES, header=True) if "csv" in source else read.parquet(source)
    revenue = functions.sum(sales.cents * sales.quantity).alias("revenue")
    sales.where("quantity > 2").groupBy(key).agg(revenue).write.parquet(target)


def duckdb(key, source, target):
    import duckdb

    os.mkdir(target)
    kind = "csv" if "csv" in source else "parquet"
    query = f"""SELECT {key}, sum(cents * quantity)::BIGINT AS revenue FROM '{source}/*.{kind}'
                WHERE quantity > 2 GROUP BY {key}"""
    duckdb.sql(f"SET threads = 2; COPY ({query}) TO '{target}/part.parquet'")


def daft(key, source, target):
    import daft

    sales = daft.read_parquet(source).where(daft.col("quantity") > 2)
    revenue = (sales["cents"] * sales["quantity"]).sum().alias("revenue")
    sales.groupby(key).agg(revenue).write_parquet(target)


def ray(key, source, target):
    import pyarrow as pa
    import pyarrow.compute as pc
    import ray

    def amounts(batch):
        batch = batch.filter(pc.field("quantity") > 2)
        return pa.table({key: batch[key], "amount": pc.multiply(batch["cents"], batch["quantity"])})

    if not ray.is_initialized():
        ray.init(num_cpus=2, include_dashboard=False, _node_ip_address="127.0.0.1")
    sales = ray.data.read_parquet(source, columns=[key, "cents", "quantity"])
    mapped = sales.map_batches(amounts, batch_format="pyarrow", batch_size=None)
    mapped.groupby(key, num_partitions=2).sum("amount").write_parquet(target)


def embed_files(files, target):
    """Returns the seconds for the model alone, once it is loaded and the texts are in memory."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.parquet as pq

    sys.path.append(str(Path(__file__).parents[1] / "examples"))
    from embeddings import Embeddings, Model

    model, table = Model(Embeddings.params["model"], threads=1), pq.read_table(files)
    texts, size = table["text"].to_pylist(), Embeddings.batch_rows
    started = time.perf_counter()
    vectors = np.concatenate([model.embed(texts[n : n + size]) for n in range(0, len(texts), size)])
    seconds = time.perf_counter() - started
    column = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
    pq.write_table(pa.table({"id": table["id"], "vector": column}), target)
    return seconds


def bare_model(source, target):
    """A process for each core, which is quicker than one with two threads."""
    os.environ.update(OMP_NUM_THREADS="1", RAYON_NUM_THREADS="1")
    os.mkdir(target)
    files = sorted(Path(source).iterdir())
    with ProcessPoolExecutor(2) as pool:
        targets = [f"{target}/{n}.parquet" for n in range(2)]
        return max(pool.map(embed_files, [files[::2], files[1::2]], targets))


if __name__ == "__main__":
    peer, key, source, target = sys.argv[1:]
    if peer == "model":
        print(bare_model(source, target))
        sys.exit()
    for _ in range(2):
        shutil.rmtree(target, ignore_errors=True)
        started = time.perf_counter()
        {"spark": spark, "duckdb": duckdb, "daft": daft, "ray": ray}[peer](key, source, target)
    print(time.perf_counter() - started)
