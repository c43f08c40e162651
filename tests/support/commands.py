"""Running the programs that users run."""

import os
import subprocess
import sys

ASYNCMR = [sys.executable, "-P", "-m", "asyncmr"]


def run(command, *, status=0, env=None, text=True, timeout=100, **options):
    done = subprocess.run(
        [str(part) for part in command],
        capture_output=True,
        text=text,
        env=os.environ | (env or {}),
        timeout=timeout,
        **options,
    )
    assert status is None or done.returncode == status, done.stderr
    return done


def asyncmr(*arguments, **options):
    return run([*ASYNCMR, *arguments], **options)
