"""The standbys profile of compose.yaml and the systemd units, run as plain processes."""

import json
import os
import re
import shlex
import shutil
import subprocess
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

import pytest

import asyncmr
from support import commands
from support.cluster import TOKEN
from support.ports import free_port
from support.waiting import until

ROOT = Path(__file__).parents[2]


def run_and_lose_a_coordinator(cluster, services):
    """Each service has a command and variables. Hosts become ports of this machine."""
    ports = defaultdict(free_port)

    def moved(host, text):
        text = text.replace("0.0.0.0", host).replace("SHARD_PORT=8472", "SHARD_PORT=0")
        text = re.sub(
            r"([\w-]+):(847[01]|23[78]\d)", lambda m: f"127.0.0.1:{ports[m[1], m[2]]}", text
        )
        return re.sub("=(/data|/var/lib/.*)$", lambda m: f"={host}{m[1]}", text)

    with ExitStack() as stack:
        for name, (host, command, variables) in services.items():
            prefix = ["env", *(moved(host, text) for text in variables)]
            if command:
                cluster.spawn(name, *command, prefix=prefix)
            else:
                etcd = subprocess.Popen(
                    [*prefix, "etcd"], cwd=cluster.folder, stderr=subprocess.DEVNULL
                )
                stack.enter_context(etcd)
                stack.callback(etcd.kill)
        heads = {
            name: host
            for name, (host, command, _) in services.items()
            if command == ["coordinator"]
        }
        urls = {moved(host, "http://0.0.0.0:8470"): name for name, host in heads.items()}
        for name in services.keys() & cluster.processes.keys():
            cluster.wait_for_log(name, "is up at|joined")
        client = cluster.client = asyncmr.Client(list(urls), TOKEN)
        client.write("/in", "a b a")
        found = until(lambda: len(c := client.cluster().coordinators) == 3 and c)
        cluster.kill(next(urls[each.url] for each in found if each.role == "active"))

        assert dict(client.run("wordcount", "/in")) == {"a": 2, "b": 1}


@pytest.mark.skipif(not shutil.which("docker-compose"), reason="it needs docker-compose")
def test_the_profile_makes_a_cluster_with_standbys(own):
    files = "--file", ROOT / "compose.yaml", "--env-file", ROOT / "deploy/standbys.env"
    config = commands.run(
        ["docker-compose", *files, "config", "--format=json"], env={"ASYNCMR_TOKEN": TOKEN}
    )
    services = {
        name: (name, service.get("command"), map("=".join, service["environment"].items()))
        for name, service in json.loads(config.stdout)["services"].items()
    }

    assert len(services) == 9
    run_and_lose_a_coordinator(own, services)


def test_the_units_make_a_cluster_with_the_settings_in_the_manual(own):
    manual = (ROOT / "docs/standbys.md").read_text()
    settings = dict(re.findall(r"# /etc/(\S+).*\n((?:[A-Z_]+=.*\n)+)", manual))

    def service(kind, host):
        unit = (ROOT / f"deploy/asyncmr-{kind}.service").read_text()
        keys = "ExecStart", "Environment", "EnvironmentFile"
        command, variables, file = (re.search(f"{key}=(.*)", unit)[1] for key in keys)
        given = [line for line in settings[os.path.basename(file)].split() if "TOKEN" not in line]
        own = [line if "," in line else line.replace("head1", host) for line in given]
        return host, shlex.split(command)[1:], [*variables.split(), *own]

    kinds = [(kind, f"head{n}") for kind in ("etcd", "coordinator") for n in (1, 2, 3)]
    services = {f"{kind}-{host}": service(kind, host) for kind, host in kinds}
    run_and_lose_a_coordinator(own, services | {"worker": service("worker", "other")})
