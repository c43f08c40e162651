import os

import pytest

from support.books import BOOKS, FIELDS


@pytest.fixture(scope="module", params=[1, 3], ids=["1 shard", "3 shards"])
def books(cluster, request):
    """No test may change it."""
    name = "books" + os.urandom(4).hex()
    index = cluster.client.create_index(name, fields=FIELDS, shards=request.param)
    index.add(BOOKS)
    index.refresh()
    yield index
    cluster.client.drop_index(name)


@pytest.fixture
def index(new_index):
    return new_index(fields=FIELDS, shards=2)
