"""Writes a cluster with topics: PYTHONPATH=tests python THIS topics-N.tar.gz

Never replace one that has been released.
"""

import sys

from stored.make_fixture import FOR_EVER, archive
from stored.make_table_fixture import VALUES

KEYS = "ann", "bob", 7, (1, "a"), b"\0"


def fill(cluster):
    """Leave records in a piece, a job's file, a sealed segment, an open one and the trash."""
    client = cluster.start(*FOR_EVER, workers=1).client
    client.create_topic("dropped", retention=None).append([1])
    client.drop_topic("dropped")
    keyed = client.create_topic("keyed", partitions=7, retention=None)
    for key in KEYS:
        keyed.append([keyed.append([], key=key).partition], key=key)

    topic = client.create_topic("records", retention=None)
    topic.append(VALUES)
    client.write("/words", "a bb a")
    client.run("wordcount", "/words", "topic://records", reducers=1)
    topic.append(["sealed"], key="k")
    cluster.restart("w1")
    topic.append(["open"])
    cluster.kill("coordinator")
    cluster.kill("w1")


if __name__ == "__main__":
    archive(fill, sys.argv[1])
