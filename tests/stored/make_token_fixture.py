"""Writes a cluster with named tokens: PYTHONPATH=tests python THIS tokens-N.tar.gz

Never replace one that has been released.
"""

import sys

from stored.make_fixture import FOR_EVER, archive

import asyncmr


def fill(cluster):
    client = cluster.start(*FOR_EVER, workers=1).client
    token = client.create_token("ann", "run", paths=["/ann", "table://ann-"], expires="99999d")
    with asyncmr.Client(cluster.url, token) as ann:
        ann.write("/ann/token", token)
        ann.run("wordcount", "/ann/token", "/ann/out")
    client.run("wordcount", "/ann/token", "/other")
    cluster.kill("coordinator")
    cluster.kill("w1")


if __name__ == "__main__":
    archive(fill, sys.argv[1])
