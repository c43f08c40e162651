import pytest

from support.etcd import Etcd
from support.standbys import StandbyCluster


@pytest.fixture
def etcd(request, tmp_path):
    """Of one member, unless the test gives it a parameter."""
    with Etcd(tmp_path / "etcd", getattr(request, "param", 1)) as started:
        yield started


@pytest.fixture
def group(tmp_path, etcd):
    """With nothing but etcd started yet."""
    with StandbyCluster(tmp_path / "cluster", etcd) as fresh:
        yield fresh
