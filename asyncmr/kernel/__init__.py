"""The loops that run once for each record: encoding, sorting, merging and calling the job.

`plain` is the specification, in Python; `compiled` is the same interface in Cython. Both
write the same bytes, so a cluster may mix them. Neither does I/O or decides policy: they
pull from iterators and return to the caller when a buffer is full. Helpers that need no speed
exist only in `plain`, and are imported from there.
"""

import os
from importlib.util import find_spec
from typing import TYPE_CHECKING

IS_COMPILED = (
    os.environ.get("ASYNCMR_KERNEL") != "python"
    and find_spec("asyncmr.kernel.compiled.core") is not None
)

NOT_COMPILED = "the compiled kernel is not in use, so jobs run several times slower"

if TYPE_CHECKING or not IS_COMPILED:
    from .plain import *  # noqa: F403
else:
    from .compiled.core import *  # noqa: F403
