"""What can be tested of compose.yaml and the units without Docker or systemd."""

import json
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest

import asyncmr
from support import commands
from support.cluster import TOKEN, request
from support.ports import free_port

ROOT = Path(__file__).parents[2]
CONFIG = "docker-compose", "--file", ROOT / "compose.yaml", "config", "--format", "json"
needs_compose = pytest.mark.skipif(not shutil.which(CONFIG[0]), reason="it needs docker-compose")


def start(cluster, services):
    """Each service's own command and environment, with its port and volume on this machine."""
    ports, shard_ports = ({name: free_port() for name in services} for _ in range(2))

    def moved(name, text):
        text = text.replace("//coordinator:8470", f"//127.0.0.1:{ports['coordinator']}")
        text = re.sub(r"(0\.0\.0\.0|127\.0\.0\.1):847[01]", f"127.0.0.1:{ports[name]}", text)
        text = text.replace("SHARD_PORT=8472", f"SHARD_PORT={shard_ports[name]}")
        return re.sub("=(/data|/var/lib/.*)$", f"={name}", text)

    for name, (command, variables) in services.items():
        cluster.spawn(name, *command, prefix=["env", *(moved(name, text) for text in variables)])
        cluster.wait_for_log(name, "is up at|joined")
    cluster.client = asyncmr.Client(f"127.0.0.1:{ports['coordinator']}", TOKEN)
    cluster.client.write("/in", "a b a")

    assert dict(cluster.client.run("wordcount", "/in")) == {"a": 2, "b": 1}
    table = cluster.client.create_table("counts")
    assert table.increment("a", "n") == 1
    owner = table.info().regions[0].worker
    owner = owner if owner in services else "worker"  # The unit's worker is named after its host.
    assert request(f"http://127.0.0.1:{shard_ports[owner]}", "GET", "/healthz").status == 200
    return moved


@needs_compose
def test_there_is_no_default_secret():
    assert "set ASYNCMR_TOKEN" in commands.run(CONFIG, status=1).stderr


@needs_compose
def test_the_services_make_a_healthy_cluster(own):
    found = json.loads(commands.run(CONFIG, env={"ASYNCMR_TOKEN": TOKEN}).stdout)["services"]
    services = {
        name: (service["command"], map("=".join, service["environment"].items()))
        for name, service in found.items()
    }
    moved = start(own, services)

    assert own.holders("/in") == [{"worker-1", "worker-2", "worker-3"}]
    for name, service in found.items():
        probe = [
            sys.executable,
            *(moved(name, word) for word in service["healthcheck"]["test"][2:]),
        ]
        commands.run(probe, env={"no_proxy": "*"})
        assert [volume["target"] for volume in service["volumes"]] == ["/data"]


def test_the_units_make_a_cluster(own):
    def service(name):
        unit = (ROOT / f"deploy/asyncmr-{name}.service").read_text()
        command, variables = (
            re.search(f"{key}=(.*)", unit)[1] for key in ("ExecStart", "Environment")
        )
        given = "ASYNCMR_COORDINATOR=http://coordinator:8470"
        return shlex.split(command)[1:], [*variables.split(), given]

    start(own, {name: service(name) for name in ("coordinator", "worker")})

    assert len(own.workers()) == 1
