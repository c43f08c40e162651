"""Three hosts with a coordinator and an etcd member each, two workers and a client."""

import json
import os
import shutil

import pytest

from support import commands
from support.cluster import TOKEN
from support.etcd import Etcd
from support.namespaces import Network
from support.standbys import StandbyCluster
from support.waiting import until

pytestmark = pytest.mark.skipif(
    os.geteuid() != 0 or not shutil.which("ip"), reason="network namespaces need root and iproute2"
)
HEADS, WORKERS = ("c1", "c2", "c3"), ("w1", "w2")


class Hosts:
    def __init__(self, cluster, network):
        self.cluster, self.network = cluster, network
        cluster.urls = {name: f"http://{network.addresses[name]}:8470" for name in HEADS}
        cluster.url = ",".join(cluster.urls.values())
        for name in HEADS:
            cluster.spawn_coordinator(name, prefix=network.on(name))
        for name in WORKERS:
            cluster.spawn_worker(name, "--slots", 1, prefix=network.on(name))
        for name in WORKERS:
            cluster.wait_for_log(name, "joined")

    def cli(self, *words, **options):
        command = [*self.network.on("client"), *commands.ASYNCMR, *words]
        return commands.run(command, env=self.cluster.env, **options).stdout

    def curl(self, name, path, *flags):
        """On the coordinator's own host, which can always reach it."""
        command = ["curl", "-s", "--noproxy", "*", "-H", f"Authorization: Bearer {TOKEN}", *flags]
        return commands.run(
            [*self.network.on(name), *command, self.cluster.urls[name] + path]
        ).stdout

    def roles(self):
        found = json.loads(self.cli("admin", "coordinators", "--json"))
        names = {url: name for name, url in self.cluster.urls.items()}
        return {names[c["url"]]: c["role"] for c in found if not (c["lag"] or c["problem"])}

    def active(self):
        roles = until(lambda: len(found := self.roles()) == len(HEADS) and found, 60)
        return next(name for name, role in roles.items() if role == "active")


@pytest.fixture
def hosts(tmp_path):
    with Network(*HEADS, *WORKERS, "client") as network:
        members = [(network.addresses[name], network.on(name)) for name in HEADS]
        with (
            Etcd(tmp_path / "etcd", hosts=members) as etcd,
            StandbyCluster(tmp_path / "cluster", etcd) as cluster,
        ):
            yield Hosts(cluster, network)


@pytest.mark.parametrize("cut_from", [(*HEADS, *WORKERS, "client"), HEADS])
def test_the_active_coordinator_is_cut_off(hosts, cut_from):
    hosts.cli("fs", "put", "-", "/file", input="old")
    hosts.cli("table", "create", "rows")
    hosts.cli("table", "increment", "rows", "k", "n")
    victim = hosts.active()

    hosts.network.cut(victim, *(name for name in cut_from if name != victim))
    hosts.cli("fs", "put", "-", "/file", "--overwrite", input="new")

    assert hosts.cli("table", "increment", "rows", "k", "n") == "2\n"
    assert "not_active" in hosts.curl(victim, "/v1/files/file")
    assert "not_active" in hosts.curl(victim, "/v1/files/file?skip_trash=true", "-XDELETE")
    assert json.loads(hosts.curl(victim, "/v1/role")) == {"role": "standby"}
    hosts.network.heal()
    assert hosts.active() != victim
    assert hosts.curl(victim, "/v1/files/file") == "new"
    assert json.loads(hosts.curl(victim, "/v1/fsck"))["healthy"]


def test_a_standby_that_is_cut_off_disturbs_nobody(hosts):
    active = hosts.active()
    victim = next(name for name in HEADS if name != active)

    hosts.network.cut(victim, *(name for name in HEADS if name != victim))
    until(lambda: victim not in hosts.roles())
    hosts.cli("fs", "put", "-", "/file", input="meanwhile")
    hosts.network.heal()

    assert hosts.active() == active
    hosts.cli("admin", "failover", "--to", hosts.cluster.urls[victim])
    assert hosts.curl(victim, "/v1/files/file") == "meanwhile"
