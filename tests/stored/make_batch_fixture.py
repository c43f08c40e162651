"""Writes a cluster in the middle of a batch pipeline: PYTHONPATH=tests python THIS batches-N.tar.gz

Never replace one that has been released.
"""

import sys

from stored.make_fixture import FOR_EVER, archive

from support.waiting import until

PIPELINE = """import asyncmr, os, time

class Total(asyncmr.BatchJob):
    input_format = "csv"
    schema = {"cents": "int64"}
    group_by = ["day", "shop"]
    reduce = {"cents": ("cents", "sum")}

class Held(asyncmr.BatchJob):
    group_by = partition_by = ["day"]
    params = {"held": ""}

    def hold(self, phase):
        while os.environ.get("HOLD") and self.params["held"] == phase:
            time.sleep(1)

    def map(self, batch):
        self.hold("map")
        yield batch

    def reduce(self, table):
        self.hold("reduce")
        yield table

job = asyncmr.Pipeline(Total, Held)
"""


def fill(cluster):
    """One job has stored the data between its steps, and the other its maps' output too."""
    client = cluster.start(*FOR_EVER, workers=0).client
    cluster.add_worker("w1", "--slots", 2, prefix=["env", "HOLD=yes"])
    client.write("/sales", "day,shop,cents\n" + "mon,a,1\nmon,é,2\ntue,a,3\n" * 100)
    (script := cluster.folder / "held.py").write_text(PIPELINE)

    def hold(phase):
        options = {"name": phase, "params": {"held": phase}, "reducers": 1}
        job = client.submit(script, "/sales", f"/{phase}", **options)
        until(lambda: (f"Held {phase}", 1) in [(s.name, s.running) for s in job.status().stages])

    hold("reduce")
    hold("map")
    cluster.kill("coordinator")
    cluster.kill("w1")


if __name__ == "__main__":
    archive(fill, sys.argv[1])
