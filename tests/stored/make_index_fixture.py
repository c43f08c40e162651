"""Writes a cluster with indexes: PYTHONPATH=tests python THIS indexes-N.tar.gz

Never replace one that has been released.
"""

import json
import sys

from stored.make_fixture import FOR_EVER, archive
from stored.make_table_fixture import VALUES

FIELDS = {"en": "text:en", "any": "text", "tag": "keyword", "n": "int"}
FIELDS |= {"x": "float", "ok": "bool", "at": "date"}
DOCUMENT = {"en": "The dog's running", "any": "数据本地化，Ｆast", "tag": ["b c", "a"], "n": -7}
DOCUMENT |= {"x": 0.5, "ok": True, "at": "2024-01-02T03:04:05Z"}
LOADED = [f"loaded-{number}" for number in range(8)]


def fill(cluster):
    """Leave documents in a checkpoint, a sealed segment, an open one and the trash."""
    client = cluster.start(*FOR_EVER, workers=1).client
    client.create_index("dropped", fields=FIELDS).add([("a", DOCUMENT)])
    client.drop_index("dropped")

    index = client.create_index("documents", fields=FIELDS, shards=2)
    client.write("/in.jsonl", "\n".join(json.dumps({"id": name} | DOCUMENT) for name in LOADED))
    client.run("index", "/in.jsonl", "index://documents")
    index.add([("sealed", DOCUMENT), ("values", {"stored": VALUES})])
    cluster.restart("w1")
    index.add([("open", DOCUMENT)])
    index.delete(LOADED[:1])
    cluster.kill("coordinator")
    cluster.kill("w1")


if __name__ == "__main__":
    archive(fill, sys.argv[1])
