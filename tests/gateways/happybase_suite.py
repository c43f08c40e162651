"""Runs happybase's own tests against the gateway. `make happybase` fetches them first."""

import re
import sys
from pathlib import Path

import pytest

from support import commands

SUITE = Path(__file__).parents[2] / "build" / "happybase"
# The suite still calls nose's `assert_raises`, but no longer imports it. And it passes its port on
# as text, which a socket refuses.
RUNNER = """
import builtins, sys, pytest
from happybase import connection
socket = connection.TSocket
connection.TSocket = lambda port, **others: socket(port=int(port), **others)
builtins.assert_raises = pytest.raises
sys.exit(pytest.main(sys.argv[1:]))
"""


@pytest.mark.parametrize(
    ("compat", "transport"),
    [
        ("0.98", "buffered"),
        ("0.98", "framed"),
        ("0.96", "buffered"),
        ("0.94", "framed"),
        ("0.92", "buffered"),
        ("0.90", "buffered"),
    ],
)
def test_happybase_passes_its_own_tests(port, compat, transport):
    given = {"HOST": "127.0.0.1", "PORT": str(port), "COMPAT": compat, "TRANSPORT": transport}
    flags = ["-q", "-c", "/dev/null", "--rootdir", SUITE]
    flags += ["-W", "error::pytest.PytestUnhandledThreadExceptionWarning"]
    if compat == "0.90":  # happybase itself refuses this test's filter in that mode.
        flags += ["-k", "not test_scan_filter_and_batch_size"]

    done = commands.run(
        [sys.executable, "-P", "-c", RUNNER, *flags, SUITE / "tests"],
        env={f"HAPPYBASE_{name}": value for name, value in given.items()},
        status=None,
        timeout=280,
    )

    print(done.stdout)
    assert done.returncode == 0
    assert int(re.search(r"(\d+) passed", done.stdout)[1]) >= 25
