"""A cluster of real processes with several coordinators."""

import shutil
from contextlib import suppress

import asyncmr
from support.cluster import TOKEN, Cluster, request
from support.ports import free_port
from support.waiting import until


class StandbyCluster(Cluster):
    """Its coordinators are c1, c2 and c3, and `url` lists them all."""

    def __init__(self, folder, etcd):
        super().__init__(folder)
        self.etcd = etcd
        self.urls = {f"c{number}": f"http://127.0.0.1:{free_port()}" for number in (1, 2, 3)}
        self.url = ",".join(self.urls.values())
        self.client = asyncmr.Client(self.url, TOKEN)

    def start_coordinator(self, *flags, names=("c1", "c2", "c3")):
        for name in names:
            self.spawn_coordinator(name, *flags)
        self.until_level(*names)

    def spawn_coordinator(self, name, *flags, has_etcd=True, prefix=()):
        own = "--data-dir", name, "--listen", self.urls[name].partition("//")[2]
        etcd = ("--etcd", self.etcd.url) * has_etcd
        self.spawn(name, "coordinator", *own, *etcd, *flags, prefix=prefix)

    def ask(self, name, method, path, *arguments, **options):
        return request(self.urls[name], method, path, *arguments, **options)

    def role(self, name):
        with suppress(OSError):
            return self.ask(name, "GET", "/v1/role").json["role"]

    def coordinators(self):
        names = {url: name for name, url in self.urls.items()}
        with suppress(asyncmr.Unavailable):
            return {names[each.url]: each for each in self.client.cluster().coordinators}
        return {}

    def until_level(self, *names, most_lag=0):
        """Wait until these coordinators have all changes. Returns the active one's name."""

        def active():
            found = self.coordinators()
            if all(n in found and found[n].lag <= most_lag and not found[n].problem for n in names):
                return next((n for n, each in found.items() if each.role == "active"), None)
            return None

        for name in names:
            self.wait_for_log(name, "is up at")
        return until(active, 60)

    def standbys(self):
        return [name for name, each in self.coordinators().items() if each.role == "standby"]

    def erase(self, name):
        self.kill(name)
        shutil.rmtree(self.folder / name)
