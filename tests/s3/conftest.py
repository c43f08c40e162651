import pytest

from support.cluster import Cluster
from support.s3 import Bucket, connect, start_gateway


@pytest.fixture(scope="session")
def endpoint(cluster, tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("s3")) as processes:
        yield start_gateway(processes, cluster)


@pytest.fixture(scope="session")
def s3(endpoint):
    return connect(endpoint)


@pytest.fixture
def bucket(s3, home):
    return Bucket(s3, home[1:])
