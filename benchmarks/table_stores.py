"""The two stores that tables.py compares. Each has three servers, and syncs a write on two."""

import random
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager
from functools import cache

import psutil
import pymongo
from contenders import TOKEN, cluster

import asyncmr

FIELDS = [f"field{number}" for number in range(10)]
_POOL_BYTES = 1 << 24
_CACHE_GB = max(1, psutil.virtual_memory().total // 5 >> 30)  # Three members share the machine.


@cache
def _letters():
    return random.Random(0).randbytes(_POOL_BYTES // 2 + 1000).hex()


def key_of(number):
    """Scattered, as YCSB's keys are."""
    return f"user{number * 0x9E3779B97F4A7C15 % (1 << 64):020}"


def row_of(number):
    """Ten fields of 100 characters."""
    text, at = _letters(), number * 7919 * 1009 % _POOL_BYTES
    return {name: text[at + 100 * n : at + 100 * n + 100] for n, name in enumerate(FIELDS)}


class Asyncmr:
    name = "asyncmr"

    @staticmethod
    @contextmanager
    def running(folder):
        with cluster(folder, workers=3) as client:
            client.create_table("rows")
            yield client.url

    def __init__(self, url):
        self.client = asyncmr.Client(url, TOKEN)
        table = self.client.table("rows")
        self.get, self.put, self.put_many = table.get, table.put, table.put_many
        self.scan = table.scan


class MongoDB:
    name = "MongoDB"

    @staticmethod
    @contextmanager
    def running(folder):
        with ExitStack() as stack:
            hosts = [stack.enter_context(_mongod(folder / str(number))) for number in range(3)]
            members = [{"_id": number, "host": host} for number, host in enumerate(hosts)]
            for host in reversed(hosts):
                first = stack.enter_context(pymongo.MongoClient(host, directConnection=True))
                first.admin.command("ping")
            first.admin.command("replSetInitiate", {"_id": "set", "members": members})
            while "primary" not in first.admin.command("hello"):  # Any member may be elected.
                time.sleep(0.1)
            yield f"mongodb://{','.join(hosts)}/?replicaSet=set&w=majority&journal=true"

    def __init__(self, url):
        self.client = pymongo.MongoClient(url)
        self._rows = self.client.bench.rows

    def get(self, key):
        row = self._rows.find_one(key)
        del row["_id"]
        return row

    def put(self, key, row):
        self._rows.insert_one({"_id": key, **row})  # Every key is new, so no upsert is needed.

    def put_many(self, pairs):
        self._rows.insert_many([{"_id": key, **row} for key, row in pairs], ordered=False)

    def scan(self):
        return ((row.pop("_id"), row) for row in self._rows.find(sort=[("_id", 1)]))


@contextmanager
def _mongod(folder):
    folder.mkdir(parents=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    flags = ["--replSet", "set", "--dbpath", folder, "--port", str(port), "--bind_ip", "127.0.0.1"]
    flags += ["--wiredTigerCacheSizeGB", str(_CACHE_GB), "--nounixsocket", "--quiet"]
    flags += ["--setParameter", "diagnosticDataCollectionEnabled=false"]
    with subprocess.Popen(["mongod", *flags], stdout=subprocess.DEVNULL) as process:
        try:
            yield f"127.0.0.1:{port}"
        finally:
            process.kill()
