import json
import os
import pty
import re
import signal
import subprocess
from contextlib import suppress

import psutil
import pytest

import asyncmr
from support import commands
from support.jobs import WordCount, counts_of, prose


@pytest.mark.slow
def test_fs_commands_round_trip(cluster, home, tmp_path):
    def fs(*arguments, **options):
        return cluster.cli("fs", *arguments, cwd=tmp_path, **options).stdout

    (tmp_path / "a.txt").write_text("first\n")
    fs("mkdir", f"{home}/d")
    fs("put", "a.txt", f"{home}/d")
    fs("put", "-", f"{home}/d/b.txt", input="second\n")
    fs("mv", f"{home}/d", f"{home}/e")
    fs("get", f"{home}/e", "copy")
    fs("getmerge", f"{home}/e", "merged")

    assert (tmp_path / "copy/b.txt").read_text() == "second\n"
    assert (tmp_path / "merged").read_text() == fs("cat", f"{home}/e/*.txt") == "first\nsecond\n"
    assert fs("du", "-s", home).split() == ["13", "39", home]
    assert json.loads(fs("stat", f"{home}/e/a.txt"))["size"] == 6
    fs("rm", f"{home}/e/a.txt")
    listed = [line.split()[-1] for line in fs("ls", "-R", home).splitlines()]
    assert listed == [f"{home}/e", f"{home}/e/b.txt"]


@pytest.mark.slow
def test_a_detached_job_can_be_followed(cluster, client, home):
    client.write(f"{home}/in", "a b a")
    started = cluster.cli("run", "wordcount", "-i", f"{home}/in", "-o", f"{home}/out", "--detach")
    job_id = started.stdout.strip()

    assert started.stderr.startswith(f"running on the cluster at {cluster.url}")
    assert "map_output_records=3" in cluster.cli("job", "wait", job_id).stderr
    assert json.loads(cluster.cli("job", "status", job_id, "--json").stdout)["state"] == "succeeded"
    assert job_id in cluster.cli("job", "ls").stdout


def test_an_embedded_run_reads_and_writes_local_files(tmp_path):
    (tmp_path / "in.txt").write_text("b a b\n")
    arguments = "run", "wordcount", "-i", "in.txt", "-o", "out"
    done = commands.asyncmr(*arguments, cwd=tmp_path)

    assert done.stderr.startswith("running locally")
    assert (tmp_path / "out/part-00000").read_text() == "a\t1\nb\t2\n"
    assert "out already exists" in commands.asyncmr(*arguments, cwd=tmp_path, status=1).stderr
    commands.asyncmr(*arguments, "--overwrite", "-r", "2", cwd=tmp_path)
    assert sorted(os.listdir(tmp_path / "out")) == ["_SUCCESS", "part-00000", "part-00001"]
    assert sorted(os.listdir(tmp_path)) == ["in.txt", "out"]
    (tmp_path / "out/.notes").touch()
    assert ".notes" in commands.asyncmr(*arguments, "--overwrite", cwd=tmp_path, status=1).stderr


@pytest.mark.parametrize(
    ("arguments", "status", "named"),
    [
        (["wordcount"], 2, "--input"),
        (["wordcount", "-i", "absent"], 1, "absent does not exist"),
        (["wordcount", "-i", ""], 2, "cannot be empty"),
        (["absent.py", "-i", "."], 1, "absent.py does not exist"),
        (["wordcount", "-i", ".", "--memory", "lots"], 2, "lots"),
        (["grep", "-i", ".", "-p", "pattern"], 2, "NAME=VALUE"),
    ],
)
@pytest.mark.slow
def test_exit_codes_tell_usage_from_failure(tmp_path, arguments, status, named):
    stderr = commands.asyncmr("run", *arguments, cwd=tmp_path, status=status).stderr

    assert named in stderr
    assert "Traceback" not in stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
@pytest.mark.slow
def test_an_interrupted_embedded_run_leaves_nothing(tmp_path, gate, number):
    (tmp_path / "tmp").mkdir()
    (tmp_path / "job.py").write_text(
        "import asyncmr, socket\n"
        "class Held(asyncmr.Job):\n"
        "    def setup(self):\n"
        f"        gate = socket.create_connection(('127.0.0.1', {gate.port}))\n"
        "        gate.sendall(b'{}\\n')\n"
        "        gate.recv(1)\n"
    )
    command = [*commands.ASYNCMR, "run", "job.py", "-i", "job.py", "-o", "out"]
    process = psutil.Popen(command, cwd=tmp_path, env=os.environ | {"TMPDIR": tmp_path / "tmp"})
    gate.next()
    family = process.children(recursive=True)
    process.send_signal(number)

    assert process.wait(30) == 130
    assert [child for child in family if child.is_running()] == []
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["job.py", "tmp"]


def test_a_terminal_gets_bars(cluster, client, home):
    client.write(f"{home}/in", "a")
    screen, terminal = pty.openpty()
    command = [*commands.ASYNCMR, "run", "wordcount", "-i", home]
    env = os.environ | cluster.env | {"TERM": "xterm", "LANG": "C.UTF-8"}
    shown = b""
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=terminal, env=env):
        os.close(terminal)
        with open(screen, "rb", buffering=0) as file, suppress(OSError):
            while data := file.read(4096):
                shown += data

    assert re.search("reduce.*━.*100%", shown.decode())


def test_cluster_makes_a_private_token_that_clients_find(tmp_path):
    env = {"ASYNCMR_HOME": str(tmp_path)}
    command = [*commands.ASYNCMR, "cluster", "--workers", "2", "--listen", "127.0.0.1:0"]
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | env) as process:
        try:
            url = process.stdout.readline().split()[-1]
            listed = commands.asyncmr("admin", "workers", "--url", url, env=env).stdout
            family = process.children(recursive=True)
        finally:
            process.terminate()
        assert f"token: in {tmp_path}/token" in process.stdout.read()

    assert (process.returncode, listed.count(" live ")) == (0, 2)
    assert (tmp_path / "token").stat().st_mode & 0o777 == 0o600
    assert [child for child in family if child.is_running()] == []


def test_run_gives_typed_pairs_and_local_cluster_a_real_cluster(tmp_path):
    (tmp_path / "book").write_bytes(text := prose(300))
    result = asyncmr.run(WordCount, input=tmp_path)

    assert dict(result) == dict(result) == counts_of(text)
    assert result.counters["words"]["seen"] == len(text.split())
    with asyncmr.LocalCluster(workers=2) as local, asyncmr.Client(local.url, local.token) as client:
        assert dict(client.run(WordCount, input=f"file:{tmp_path}")) == counts_of(text)


def test_partitions_of_different_stages_are_not_compared(cluster, client, home, tmp_path):
    client.write(f"{home}/in", prose(100))
    (tmp_path / "twice.py").write_text(
        "import asyncmr\n"
        "class Count(asyncmr.Job):\n"
        "    def map(self, key, value): yield key, 1\n"
        "    reduce = asyncmr.aggregate.sum\n"
        "job = asyncmr.Pipeline(Count, Count)\n"
    )

    def reported(reducers):
        done = cluster.cli("run", tmp_path / "twice.py", "-i", f"{home}/in", "-r", reducers)
        return re.findall(r"heaviest partitions(.*?): (.*)", done.stderr)

    assert reported(1) == []
    found = [(bool(stage), sizes.count("(")) for stage, sizes in reported(2)]
    assert found == [(True, 2), (True, 2)]


def test_the_heaviest_keys_of_a_pipeline_name_their_stage(cluster, client, home, tmp_path):
    client.write(f"{home}/in", "a\nb\nc\n")
    (tmp_path / "twice.py").write_text(
        "import asyncmr\n"
        "class Same(asyncmr.Job):\n"
        "    def map(self, key, value): yield 'hot', value\n"
        "    def reduce(self, key, values): yield from ((key, value) for value in values)\n"
        "class Again(Same): pass\n"
        "job = asyncmr.Pipeline(Same, Again, Again)\n"
    )
    done = cluster.cli("run", tmp_path / "twice.py", "-i", f"{home}/in")

    stages = re.findall(r"heaviest keys of (.*): 'hot' \(3\)", done.stderr)
    assert stages == ["Same reduce", "Again reduce (stage 4)", "Again reduce (stage 6)"]
    alone = cluster.cli("run", f"{tmp_path}/twice.py:Same", "-i", f"{home}/in")
    assert "heaviest keys: 'hot' (3)" in alone.stderr
