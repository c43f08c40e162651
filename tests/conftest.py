import os
import signal
from contextlib import ExitStack, suppress

import pytest
from hypothesis import HealthCheck, settings

import asyncmr
from support.cluster import Cluster
from support.gates import Gate

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# Under nohup or `&` these are ignored, and the processes that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)


@pytest.fixture(scope="session", autouse=True)
def _own_environment(tmp_path_factory):
    """No test may find the developer's cluster or token."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith("ASYNCMR_") and name != "ASYNCMR_KERNEL":
                patch.delenv(name)
        patch.setenv("ASYNCMR_HOME", str(tmp_path_factory.mktemp("home")))
        yield


@pytest.fixture(scope="session")
def cluster(_own_environment, tmp_path_factory):
    """Three workers that many tests share, so none may harm them."""
    with Cluster(tmp_path_factory.mktemp("cluster")) as started:
        yield started.start(workers=3)


@pytest.fixture
def client(cluster):
    return cluster.client


@pytest.fixture
def home(client):
    """A directory in the shared cluster that no other test uses."""
    path = "/" + os.urandom(6).hex()
    client.mkdir(path)
    return path


@pytest.fixture
def own(tmp_path):
    """A cluster for this test alone, with nothing started yet."""
    with Cluster(tmp_path / "cluster") as fresh:
        yield fresh


@pytest.fixture
def gate():
    with Gate() as opened:
        yield opened


@pytest.fixture
def name(client):
    """Of a table, topic or index that does not exist yet, and is dropped afterwards."""
    yield (unused := "t" + os.urandom(6).hex())
    for drop in client.drop_table, client.drop_topic, client.drop_index:
        with suppress(asyncmr.NotFound):
            drop(unused)


def _maker(make, drop):
    names = []

    def create(**settings):
        names.append("t" + os.urandom(6).hex())
        return make(names[-1], **settings)

    yield create
    for name in names:
        with suppress(asyncmr.NotFound):
            drop(name)


@pytest.fixture
def new_table(client):
    """Makes tables in the shared cluster that no other test uses."""
    yield from _maker(client.create_table, client.drop_table)


@pytest.fixture
def new_topic(client):
    yield from _maker(client.create_topic, client.drop_topic)


@pytest.fixture
def new_index(client):
    yield from _maker(client.create_index, client.drop_index)


@pytest.fixture
def topic(new_topic):
    return new_topic()


@pytest.fixture
def table(new_table):
    return new_table()


@pytest.fixture
def new_user(cluster):
    """Makes a token in the shared cluster, and returns a client that has its name and token."""

    def revoke(name):
        with suppress(asyncmr.NotFound):
            cluster.client.revoke_token(name)

    def create(role, *paths, **options):
        name = "u" + os.urandom(6).hex()
        token = cluster.client.create_token(name, role, paths=paths, **options)
        stack.callback(revoke, name)
        client = stack.enter_context(asyncmr.Client(cluster.url, token))
        client.name, client.token = name, token
        return client

    with ExitStack() as stack:
        yield create
