"""A coordinator or a client falls silent, or a link drops, while no process dies."""

import os
import socket
import subprocess
import time
from contextlib import closing

import pytest

import asyncmr
from support import commands
from support.cluster import TOKEN
from support.jobs import assert_counted, gated, prose
from support.relays import RelayedCluster
from support.uploads import SlowUpload
from support.waiting import until


def test_a_client_gives_up_on_a_frozen_coordinator(own, gate):
    own.start(workers=1).client.write("/in", "a")
    with asyncmr.Client(own.url, TOKEN, retry_timeout=1) as client:
        job = client.submit(gated(gate), "/in", "/out")
        own.freeze("coordinator")

        with pytest.raises(TimeoutError, match="does not answer"):
            job.wait(timeout=0)
        with pytest.raises(asyncmr.Unavailable, match="does not answer"):
            job.wait()


def download(cluster, path):
    reader = socket.create_connection(cluster.url.partition("//")[2].split(":"))
    head = f"GET /v1/files{path} HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {TOKEN}\r\n\r\n"
    reader.sendall(head.encode())
    assert reader.recv(12) == b"HTTP/1.1 200"
    return reader


def test_a_stalled_download_is_dropped_and_its_blocks_are_freed(own):
    own.start("--client-timeout", 1, workers=1).client.write("/f", bytes(32 << 20))
    with download(own, "/f"):
        own.client.delete("/f", skip_trash=True)

        until(lambda: not own.leftovers())


def test_a_slow_reader_is_not_taken_for_a_stalled_one(own):
    own.start("--client-timeout", 2, workers=1).client.write("/f", bytes(32 << 20))
    with download(own, "/f") as reader:
        for _ in range(100):  # 400 kB a second, far less than the sockets hold.
            assert reader.recv(20_000)
            time.sleep(0.05)

    assert "dropping" not in own.log("coordinator")


def test_a_stalled_upload_is_dropped_but_a_quiet_pipe_is_not(own):
    own.start("--client-timeout", 2, workers=1)
    command = [*commands.ASYNCMR, "fs", "put", "-", "/quiet"]
    with subprocess.Popen(command, env=os.environ | own.env, stdin=subprocess.PIPE) as put:
        put.stdin.write(bytes(200_000))  # More than a pipe holds, so it is being read.
        upload = SlowUpload(own, "/stalled?block_size=1024")
        upload.send(bytes(1024))
        until(own.leftovers)
        until(lambda: not own.leftovers())
        put.communicate(b"end")

    assert [(entry.name, entry.size) for entry in own.client.ls("/")] == [("quiet", 200_003)]
    assert "client of /v1/files/quiet" not in own.log("coordinator")


def test_a_link_that_keeps_dropping_neither_repeats_nor_fails_a_task(own, gate):
    with closing(RelayedCluster(own)) as net:
        own.client.write("/in", text := prose(9))
        job = own.client.submit(gated(gate, ["map"]), "/in", "/out")
        task = gate.next()
        for count in range(2, 16):
            net.drop_link(task.worker)
            until(lambda count=count: own.log(task.worker).count("joined") == count)
        task.release()

        assert_counted(own.client, job, text)
    assert gate.arrivals == [task]
