"""Metrics, the summary, logs, versions and TLS."""

import random

import aiohttp
import msgspec
import psutil
import pytest
import trustme
from prometheus_client.parser import text_string_to_metric_families

import asyncmr
from asyncmr.wire import protocol
from support.cluster import TOKEN, request
from support.jobs import counts_of, prose


def scrape(url):
    families = text_string_to_metric_families(request(url, "GET", "/metrics").body.decode())
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


def test_a_job_shows_in_the_metrics_the_summary_and_the_logs(own):
    own.start(workers=1)
    own.client.write("/in", "a")
    job = own.client.job(own.client.run("wordcount", "/in").status.id)
    summary = own.http("GET", "/", headers={"Accept": "application/json"}).json

    assert scrape(own.url)["asyncmr_jobs_ended_total", "succeeded"] == 1
    assert scrape(own.url)["asyncmr_workers", "live"] == 1
    assert scrape(own.workers()["w1"].url)["asyncmr_worker_attempts_ended_total", "succeeded"] == 3
    assert (summary["jobs"][0]["id"], summary["health"]["healthy"]) == (job.id, True)
    assert f"job {job.id} attempt {job.tasks()[1].attempts[0].id} succeeded" in own.log("w1")


async def test_a_worker_of_another_protocol_is_refused(cluster):
    headers = {"Authorization": f"Bearer {TOKEN}", protocol.VERSION_HEADER: "0"}
    async with (
        aiohttp.ClientSession(headers=headers) as session,
        session.ws_connect(f"{cluster.url}/internal/control") as socket,
    ):
        await socket.send_bytes(b"a greeting of another shape")
        refusal = msgspec.msgpack.decode(await socket.receive_bytes(), type=protocol.Refusal)

    assert f"speaks protocol 0 and the coordinator {protocol.VERSION}" in refusal.error.message


def test_with_tls_every_link_is_https(own, tmp_path):
    authority, pem, ca = trustme.CA(), tmp_path / "server.pem", tmp_path / "ca.pem"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    authority.cert_pem.write_to_path(ca)
    flags = "--tls-cert", pem, "--tls-ca", ca, "--listen", "127.0.0.1:0", "--data-dir", "all"
    own.spawn("cluster", "cluster", "--workers", 2, "--slots", 1, *flags)
    url = own.wait_for_log("cluster", r"is up at (https\S+)/")[1]
    text, large = prose(2000), random.Random(0).randbytes(5 << 20)

    with asyncmr.Client(url, TOKEN, tls_ca=ca) as client:
        client.write("/in", text, block_size=4096, replication=1)
        client.write("/large", large)
        assert client.read("/large") == large
        assert dict(client.run("wordcount", "/in", reducers=2)) == counts_of(text)
        assert all(worker.url.startswith("https:") for worker in client.cluster().workers)
    with pytest.raises(asyncmr.Unavailable, match="ASYNCMR_TLS_CA"):
        asyncmr.Client(url, TOKEN).cluster()
    own.spawn("plain", "worker", "--coordinator", url, "--tls-ca", ca, "--data-dir", "plain")
    assert "give it --tls-cert" in own.refusal("plain")


def test_the_cluster_command_restarts_a_worker_that_dies(own):
    own.spawn("cluster", "cluster", "--workers", 1, "--listen", "127.0.0.1:0", "--data-dir", "all")
    with asyncmr.Client(own.wait_for_log("cluster", r"is up at (\S+)/")[1], TOKEN) as client:
        client.write("/in", "kept\n")
        [worker] = psutil.Process(own.processes["cluster"].pid).children()
        worker.kill()

        own.wait_for_log("cluster", "worker-1 has exited with status -9")
        assert dict(client.run("wordcount", "/in")) == {"kept": 1}
