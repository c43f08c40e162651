"""Writes a cluster with tables: PYTHONPATH=tests python THIS tables-N.tar.gz

Never replace one that has been released.
"""

import sys
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

from stored.make_fixture import FOR_EVER, archive

from support.tables import stored_shards
from support.waiting import until

VALUES = [
    *(None, True, 1.5, 1 << 70, Decimal("1.1") + (1 << 71), "é", b"\0", date(2024, 1, 2)),
    *(datetime(2024, 1, 2), datetime(2024, 1, 2, tzinfo=UTC), UUID(int=1), (1, "a")),
]
FILLER = {"text": "x" * 1000}
INCREMENT = (
    "POST",
    "/v1/tables/rows/batch",
    {"operations": [{"key": "count", "increment": "n"}]},
    {"Idempotency-Key": "stored"},
)


def fill(cluster):
    """Leave rows in a checkpoint, a sealed segment, an open one, a job's file and the trash."""
    client = cluster.start(*FOR_EVER, workers=1).client
    client.create_table("dropped").put("k", {"n": 1})
    client.drop_table("dropped")
    client.write("/words", "a bb a")
    client.run("wordcount", "/words", "table://loaded")
    client.table("loaded").get("a")

    table = client.create_table("rows", versions=2, ttl=10**10, region_size="8KB")
    table.put_many((("filler", number), FILLER) for number in range(10))
    until(lambda: sum(bool(shard.files) for shard in stored_shards(cluster)) > 2)
    table.put_many((value, {"value": [value, {2: value}]}) for value in VALUES)
    cluster.http(*INCREMENT)
    cluster.restart("w1")
    table.increment("count", "n")
    cluster.kill("coordinator")
    cluster.kill("w1")


if __name__ == "__main__":
    archive(fill, sys.argv[1])
