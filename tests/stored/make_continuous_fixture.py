"""Writes a cluster with checkpoints: PYTHONPATH=tests python THIS continuous-N.tar.gz

Never replace one that has been released.
"""

import json
import sys
from contextlib import closing

import apsw
from stored.make_fixture import FOR_EVER, archive

from support.continuous import caught_up

JOBS = """import asyncmr

class Amounts(asyncmr.Job):
    def map(self, _, event):
        yield event[0], event[2]

class Sums(Amounts):
    reduce = asyncmr.aggregate.sum

class Lists(Amounts):
    def reduce(self, key, amounts):
        yield key, list(amounts)

class Kept(Amounts):
    def reduce(self, key, amounts):
        self.context.state["all"] = (*self.context.state.get("all", ()), *amounts)
        yield key, list(self.context.state["all"])

timed = {"time": lambda event: event[1], "max_bad_records": 1}
totals = asyncmr.Continuous(Sums, name="totals", input_format="jsonl")
sums = asyncmr.Continuous(Sums, name="sums", window=10, **timed)
lists = asyncmr.Continuous(Lists, name="lists", window=10, slide=5, **timed)
sessions = asyncmr.Continuous(Lists, name="sessions", gap=5, **timed)
kept = asyncmr.Continuous(Kept, name="kept", stateful=True, state_ttl=50, **timed)
"""
ON_TOPIC = "sums", "lists", "sessions", "kept"


def fill(cluster):
    """Leave every kind of state, in snapshots and deltas, with deliveries, and one job running."""
    client = cluster.start(*FOR_EVER, workers=1).client
    (path := cluster.folder / "jobs.py").write_text(JOBS)
    topic = client.create_topic("events", retention=None)
    topic.append([["a", 1, 1], ["a", "bad", 0]])
    client.create_topic("kept", retention=None)
    for name in ON_TOPIC:
        output = "topic://kept" if name == "kept" else f"table://{name}"
        client.run(f"{path}:{name}", "topic://events", output, follow=False)

    client.mkdir("/in")
    job = client.submit(f"{path}:totals", "/in", "table://totals")
    for number in range(260):
        client.write(f"/in/{number}", json.dumps(["a", 0, 1]))
        caught_up(job)
    cluster.kill("coordinator")
    cluster.kill("w1")
    with closing(apsw.Connection(str(cluster.folder / "coordinator/metadata.sqlite"))) as sql:
        sql.execute("VACUUM")  # Its log of so many commits would fill the archive.


if __name__ == "__main__":
    archive(fill, sys.argv[1])
