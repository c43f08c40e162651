"""The shard host as a process: its flags, its port, TLS, and its end."""

import socket

import psutil
import pytest
import trustme

import asyncmr
from support import commands
from support.cluster import TOKEN, request
from support.ports import free_port
from support.waiting import until


def hosts_among(processes):
    return [process for process in processes if "asyncmr.worker.shard_host" in process.cmdline()]


def has_ended(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("stop", ["terminate", pytest.param("kill", marks=pytest.mark.slow)])
def test_a_cluster_serves_tables_under_tls_and_leaves_no_process(own, tmp_path, stop):
    authority, pem, ca = trustme.CA(), tmp_path / "server.pem", tmp_path / "ca.pem"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    authority.cert_pem.write_to_path(ca)
    flags = "--tls-cert", pem, "--tls-ca", ca, "--listen", "127.0.0.1:0", "--data-dir", "all"
    own.spawn("cluster", "cluster", "--workers", 2, "--shard-memory", "32MiB", *flags)
    url = own.wait_for_log("cluster", r"is up at (https\S+)/")[1]
    cluster = psutil.Process(own.processes["cluster"].pid)

    with asyncmr.Client(url, TOKEN, tls_ca=ca) as client:
        table = client.create_table("t", splits=["b"])
        table.put_many({"a": {"n": 1}, "b": {"n": 2}})
        client.drop_table("t")
        assert dict(client.restore_table("t").scan()) == {"a": {"n": 1}, "b": {"n": 2}}
        family = cluster.children(recursive=True)
        [host, *_] = hosts_among(family)
        [port] = (c.laddr.port for c in host.net_connections() if c.status == "LISTEN")
    curl = "curl", "-sS", "--noproxy", "*", "--cacert", ca
    assert "unauthorized" in commands.run([*curl, f"https://127.0.0.1:{port}/other"]).stdout
    assert f"--shard-memory {32 << 20}" in " ".join(host.parent().cmdline())

    getattr(cluster, stop)()
    own.processes["cluster"].wait(30)
    until(lambda: all(map(has_ended, family)), 30 if stop == "kill" else 0)


@pytest.mark.slow
def test_a_local_cluster_leaves_no_process():
    earlier = set(psutil.Process().children(recursive=True))
    with asyncmr.LocalCluster(workers=2) as local, local.client() as client:
        assert client.create_table("t").increment("k", "n") == 1
        family = set(psutil.Process().children(recursive=True)) - earlier
        assert any(not has_ended(p) and hosts_among([p]) for p in family)

    assert [process for process in family if not has_ended(process)] == []


@pytest.mark.slow
def test_a_port_that_is_taken_is_reported_and_used_once_it_is_free(own):
    own.start(workers=0)
    with socket.create_server(("127.0.0.1", port := free_port())):
        own.add_worker("w1", "--shard-port", port)
        table = own.client.create_table("t")
        own.wait_for_log("w1", f"cannot listen on 127.0.0.1:{port}")
        until(lambda: "w1 cannot serve tables" in str(own.client.cluster().warnings))

    until(lambda: table.info().regions[0].worker)
    assert table.increment("k", "n") == 1
    assert request(f"http://127.0.0.1:{port}", "GET", "/healthz").status == 200
    [host] = hosts_among(psutil.Process(own.processes["w1"].pid).children())
    own.kill("w1")
    until(lambda: has_ended(host))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        (["--shard-memory", "512"], "at least 16MiB"),
        (["--shard-port", 9, "--listen", "127.0.0.1:9"], "must differ"),
    ],
)
def test_flags_that_cannot_work_are_refused(cluster, flags, reason):
    assert reason in cluster.cli("worker", "--coordinator", cluster.url, *flags, status=2).stderr
