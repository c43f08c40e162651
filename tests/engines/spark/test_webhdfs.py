"""Spark reads and writes the cluster through Hadoop's own Java client."""

import io

import pyarrow.parquet as pq
import pytest
from pyspark.sql import SparkSession

OAUTH = "spark.hadoop.dfs.webhdfs.oauth2"
PROVIDER = "org.apache.hadoop.hdfs.web.oauth2.ConfRefreshTokenBasedAccessTokenProvider"


@pytest.fixture
def spark(cluster, home, new_user, monkeypatch):
    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
    settings = {
        "spark.ui.enabled": "false",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        f"{OAUTH}.enabled": "true",
        f"{OAUTH}.access.token.provider": PROVIDER,
        f"{OAUTH}.client.id": "spark",
        f"{OAUTH}.refresh.url": f"{cluster.url}/webhdfs/token",
        f"{OAUTH}.refresh.token": new_user("write", home).token,
        f"{OAUTH}.refresh.token.expires.ms.since.epoch": "0",
    }
    with SparkSession.builder.master("local[2]").config(map=settings).getOrCreate() as session:
        yield session


def test_spark_reads_and_writes(spark, cluster, client, home):
    url = cluster.url.replace("http", "webhdfs") + home
    lines = "".join(f"{number % 3},{number}\n" for number in range(30_000))
    client.write(f"{home}/in/a b.csv", "key,n\n" + lines, block_size=65536)

    rows = spark.read.csv(f"{url}/in", header=True, inferSchema=True)
    for _ in range(2):
        rows.write.mode("overwrite").partitionBy("key").parquet(f"{url}/out")

    assert spark.read.parquet(f"{url}/out").groupBy().sum("n").first()[0] == sum(range(30_000))
    parts = client.glob(f"{home}/out/key=1/*.parquet")
    assert sum(pq.read_table(io.BytesIO(client.read(part))).num_rows for part in parts) == 10_000
    assert [entry.name for entry in client.ls(f"{home}/out")] == [
        "_SUCCESS",
        *(f"key={key}" for key in range(3)),
    ]
