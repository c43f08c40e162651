"""A worker that runs as root, and runs its tasks as nobody."""

import os
import pwd
import shutil
import tempfile
from pathlib import Path

import pytest

from support.cluster import TOKEN, Cluster

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="changing accounts needs root")


@pytest.fixture
def open_cluster():
    """In a directory that anyone may pass through."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, Cluster(Path(folder)) as cluster:
        os.chmod(folder, 0o755)
        (cluster.folder / "token").write_text(TOKEN)
        (cluster.folder / "token").chmod(0o600)
        cluster.start_coordinator()
        yield cluster


def shell(client, script):
    client.execute(["sh", "-c", script], output="/printed", overwrite=True, max_attempts=1).wait()
    return client.read("/printed").decode()


def test_tasks_can_read_neither_the_token_nor_the_blocks(open_cluster):
    cluster, client = open_cluster, open_cluster.client
    cluster.add_worker("w1")
    client.write("/earlier", "a secret a\n")  # It is stored before the worker gets the flag.
    cluster.kill("w1")
    settings = "env", f"ASYNCMR_ETCD_USER=name:{TOKEN}"
    cluster.add_worker("w1", "--run-as", "nobody", "--token-file", "token", prefix=settings)
    client.write("/later", "secret b\n" * 20_000)
    client.create_table("rows").put("k", {"cell": "secret"})
    private = [path for path in (cluster.folder / "w1").rglob("*") if path.is_file()]
    private += [cluster.folder / "token", f"/proc/{cluster.processes['w1'].pid}/environ"]

    assert len(private) > 8
    assert shell(client, "id -u").strip() == str(pwd.getpwnam("nobody").pw_uid)
    readable = "; ".join(f"test -r {path} && echo {path}" for path in private)
    assert shell(client, readable + "; true") == ""
    assert TOKEN not in shell(client, "env; cat /proc/*/environ 2>/dev/null | tr -cd '[:print:]'")
    counts = {"a": 2, "b": 20_000, "secret": 20_001}
    assert dict(client.run("wordcount", ["/earlier", "/later"], reducers=2)) == counts


def test_a_task_cannot_have_the_worker_read_for_it(open_cluster):
    cluster = open_cluster
    cluster.add_worker("w1", "--run-as", "nobody", "--token-file", "token")
    plant = f"for log in {cluster.folder}/w1/logs/$(basename $(dirname $PWD))/$(basename $PWD).log"
    plant += f"; do test -w $log && ! ln -sf {cluster.folder}/token $log; done"

    job = cluster.client.execute(["sh", "-c", plant], max_attempts=1)
    job.wait()

    assert "Permission denied" in job.logs()
    assert TOKEN not in job.logs()


def test_a_setting_that_would_not_keep_tasks_out_is_refused(open_cluster, tmp_path):
    cluster = open_cluster
    shutil.copyfile(cluster.folder / "token", cluster.folder / "open-token")
    (cluster.folder / "open-token").chmod(0o644)

    for flags, complaint in [
        (("--run-as", "nobody", "--token-file", "open-token"), "nobody can read"),
        (("--run-as", "nobody", "--data-dir", tmp_path / "w1"), "nobody cannot reach"),
        (("--run-as", "root"), "all of the worker's rights"),
        (("--run-as", "no-such-account"), "has no account"),
    ]:
        cluster.spawn_worker("w1", *flags)
        assert cluster.processes["w1"].wait(60) == 2
        assert complaint in cluster.log("w1")
