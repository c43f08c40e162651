"""etcd loses members, its data or its past, or wants TLS and a password."""

import shutil
import ssl

import pytest
import trustme

import asyncmr
from support.cluster import TOKEN
from support.etcd import Etcd
from support.standbys import StandbyCluster
from support.waiting import until


@pytest.mark.parametrize("etcd", [3], indirect=True)
@pytest.mark.parametrize("harm", [Etcd.kill, Etcd.freeze])
def test_one_member_of_three_is_lost_unnoticed(group, harm):
    first = group.etcd.leader()
    group.etcd.url = ",".join(group.etcd.urls[first:] + group.etcd.urls[:first])
    group.start_coordinator(names=["c1", "c2"])
    active = group.until_level()

    harm(group.etcd, first)
    for number in range(20):
        assert group.ask(active, "POST", f"/v1/mkdir/{number}").status == 201

    assert group.until_level("c1", "c2") == active
    assert "no longer active" not in group.log(active)


@pytest.mark.parametrize("etcd", [3], indirect=True)
def test_without_a_quorum_changes_are_refused_and_nothing_is_harmed(group):
    client = group.start(workers=1).client
    client.write("/kept", "data")
    active, replicas = group.until_level(), group.replicas()

    group.etcd.kill(0, 1)
    assert group.ask(active, "DELETE", "/v1/files/other").status in (404, 503)
    assert group.ask(active, "POST", "/v1/mkdir/unknown").status == 503
    refused = group.ask(active, "DELETE", "/v1/files/kept")
    assert (refused.status, refused.json["error"]["code"]) == (503, "not_active")
    assert "etcd is unavailable" in refused.message
    with (
        asyncmr.Client(group.url, TOKEN, retry_timeout=1) as hasty,
        pytest.raises(asyncmr.Unavailable, match="etcd is unavailable"),
    ):
        hasty.mkdir("/refused")

    group.etcd.start(0, 1)
    assert client.read("/kept") == b"data"
    assert not client.exists("/refused")
    assert group.replicas() == replicas


@pytest.mark.parametrize("fate", ["emptied", "restored"])
def test_an_etcd_that_has_lost_its_data_gets_the_latest_again(group, fate):
    client, etcd = group.start(workers=1).client, group.etcd
    client.write("/early", "1")
    etcd.kill()
    shutil.copytree(etcd.folder / "e0", past := etcd.folder / "past")
    etcd.start()
    group.until_level("c1", "c2", "c3")
    group.kill(stale := group.standbys()[0])
    client.write("/late", "2")
    replicas = group.replicas()

    etcd.kill()
    shutil.rmtree(etcd.folder / "e0")
    if fate == "restored":
        past.rename(etcd.folder / "e0")
    group.restart(stale)
    etcd.start()

    client.mkdir("/afterwards")
    assert client.read("/early") + client.read("/late") == b"12"
    group.erase(group.until_level("c1", "c2", "c3"))
    assert [entry.name for entry in client.ls("/")] == ["afterwards", "early", "late"]
    assert group.replicas() == replicas


def test_old_metadata_on_an_empty_etcd_deletes_nothing(group):
    client = group.start(workers=1).client
    group.kill(stale := group.standbys()[0])
    client.write("/late", "2")
    group.restart("w1")  # It has then seen the latest generation.
    replicas = group.replicas()

    for name in group.urls:
        group.kill(name)
    group.spawn_coordinator(stale, "--etcd-prefix", "/empty")

    until(lambda: any("older than" in text for text in client.cluster().warnings))
    assert client.fsck().unknown_blocks == 1
    assert group.replicas() == replicas


def test_another_clusters_etcd_is_refused(group):
    group.start_coordinator(names=["c1"])
    group.spawn_coordinator("c2", has_etcd=False)
    group.wait_for_log("c2", "is up at")
    group.kill("c2")

    group.spawn_coordinator("c2")
    assert "etcd has the journal of cluster" in group.refusal("c2")
    group.spawn_coordinator("c2", "--etcd-prefix", "/second")
    until(lambda: group.role("c2") == "active")
    assert group.role("c1") == "active"


def test_tls_everywhere_and_a_password(tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(ca := tmp_path / "ca.pem")
    issued = authority.issue_cert("127.0.0.1")
    issued.private_key_and_cert_chain_pem.write_to_path(own := tmp_path / "own.pem")
    context = ssl.create_default_context(cafile=ca)
    context.load_cert_chain(own)
    serving = f"--cert-file={own}", f"--key-file={own}", f"--trusted-ca-file={ca}"
    trust = "--etcd-ca", ca, "--etcd-cert", own, "--tls-cert", own, "--tls-ca", ca

    with (
        Etcd(tmp_path / "etcd", 1, *serving, "--client-cert-auth", context=context) as etcd,
        StandbyCluster(tmp_path / "cluster", etcd) as group,
    ):
        for name, password in ("root", "r"), ("asyncmr", "s:cret"):
            etcd.call("auth/user/add", name=name, password=password)
            etcd.call("auth/role/add", name=name)
            etcd.call("auth/user/grant", user=name, role=name)
        keys = {"permType": "READWRITE", "key": "L2FzeW5jbXIv", "range_end": "L2FzeW5jbXIw"}
        etcd.call("auth/role/grant", name="asyncmr", perm=keys)  # All under /asyncmr/.
        etcd.call("auth/enable")
        group.urls = {name: url.replace("http", "https") for name, url in group.urls.items()}
        group.client.close()
        group.client = asyncmr.Client(list(group.urls.values()), TOKEN, tls_ca=ca)

        for wrong in (), ("--etcd-user", "asyncmr:wrong"):
            group.spawn_coordinator("c1", *trust, *wrong)
            assert "check --etcd-user" in group.refusal("c1")
        group.start_coordinator(*trust, "--etcd-user", "asyncmr:s:cret", names=["c1", "c2"])
        with asyncmr.Client(group.urls[group.standbys()[0]], TOKEN, tls_ca=ca) as indirect:
            indirect.mkdir("/made")
        etcd.kill()
        etcd.start()  # It forgets who has signed in.
        group.erase(group.until_level())

        assert group.client.exists("/made")
        assert "s:cret" not in group.log("c1") + group.log("c2")
