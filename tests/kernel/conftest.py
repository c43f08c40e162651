import os
from functools import partial
from importlib import import_module

import pytest

from asyncmr.base import serialization
from asyncmr.kernel import plain


@pytest.fixture(scope="session")
def compiled():
    """A kernel that failed to build is a failure, unless the Python one was asked for."""
    if os.environ.get("ASYNCMR_KERNEL") == "python":
        pytest.skip("ASYNCMR_KERNEL=python")
    return import_module("asyncmr.kernel.compiled.core")


@pytest.fixture(scope="session", params=["plain", "compiled"])
def kernel(request):
    return plain if request.param == "plain" else request.getfixturevalue("compiled")


@pytest.fixture(scope="module")
def no_unpickling():
    """Damaged bytes may spell any pickle, so they come back as they are."""
    inert = partial(serialization._restore_extension, unpickle=lambda data: ("pickle", data))
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(serialization._READ_OPTIONS, "ext_hook", inert)
        yield
