"""Which seeds to run: SEEDS=17 is one, and SEEDS=1000-9999 a range."""

import os

_ENDS = [int(end) for end in (os.environ.get("SEEDS") or "0-3").split("-")]
SEEDS = range(_ENDS[0], _ENDS[-1] + 1)
IS_SWEEP = len(SEEDS) >= 100
