import pytest

from support import batches


@pytest.fixture
def run(tmp_path):
    return batches.Runner(tmp_path)
