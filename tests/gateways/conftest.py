from contextlib import closing

import happybase
import pytest

from support.cluster import Cluster


class Gateways(Cluster):
    """Processes of the HBase gateway, in front of a cluster."""

    def add(self, name, cluster):
        self.spawn(name, "gateway", "hbase", "--listen", "127.0.0.1:0", "--url", cluster.url)
        return int(self.wait_for_log(name, r"is up at 127.0.0.1:(\d+)")[1])


@pytest.fixture(scope="session")
def gateways(tmp_path_factory):
    with Gateways(tmp_path_factory.mktemp("gateways")) as processes:
        yield processes


@pytest.fixture(scope="session")
def port(cluster, gateways):
    return gateways.add("shared", cluster)


@pytest.fixture
def hbase(port):
    with closing(happybase.Connection("127.0.0.1", port)) as connection:
        yield connection


@pytest.fixture
def rows(hbase, name):
    """An empty table with the families a and b."""
    hbase.create_table(name, {"a": {}, "b": {"max_versions": 1}})
    return hbase.table(name)
