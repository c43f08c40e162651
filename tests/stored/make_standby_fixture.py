"""Writes a standby that lags, and etcd's keys: PYTHONPATH=tests python THIS standbys-N.tar.gz

Never replace one that has been released.
"""

import json
import sys
import tempfile
from pathlib import Path

from stored.make_fixture import FOR_EVER, pack

from support.etcd import Etcd
from support.standbys import StandbyCluster
from support.waiting import until

# So that a small entry is stored in pieces, as a large one would be.
IN_PIECES = """import asyncmr.cli, asyncmr.coordinator.standbys.journal as journal
journal.PIECE_BYTES = 200
asyncmr.cli.main()"""


def fill(group):
    group.program = [sys.executable, "-P", "-c", IN_PIECES]
    group.start_coordinator(*FOR_EVER, names=["c1"])
    group.start_coordinator(*FOR_EVER, names=["c2"])
    group.add_worker("w1")
    group.client.write("/followed", "1")
    group.client.mkdir("/deleted")
    group.until_level("c1", "c2")
    until((group.folder / "c2/group.json").exists)
    group.kill("c2")

    group.client.write("/only-in-the-journal", "2")
    group.client.delete("/deleted", skip_trash=True)
    group.kill("c1")
    group.kill("w1")
    lasting = [item for item in group.etcd.items() if "lease" not in item]
    keys = {item["key"]: item["value"] for item in lasting}
    (group.folder / "etcd.json").write_text(json.dumps(keys))


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as folder,
        Etcd(Path(folder, "etcd")) as etcd,
        StandbyCluster(Path(folder, "cluster"), etcd) as group,
    ):
        fill(group)
        pack(group, ["c2", "w1", "etcd.json"], sys.argv[1])
