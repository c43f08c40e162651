"""The random generators of a whole process, which a job must share rather than copy.

`from random import randint` names a method of one. Copied with its state, it would give the same
numbers in every task.
"""

import copy
import sys
from importlib import import_module
from typing import Any, TypeVar

Value = TypeVar("Value")
_HOMES = {"random": "_inst", "numpy.random.mtrand": "_rand"}


def shared() -> dict[int, str]:
    """The module of each that has been imported, by the generator's id."""
    return {id(of_module(name)): name for name in _HOMES if name in sys.modules}


def of_module(name: str) -> Any:
    """Pickles call it: its name and home are part of the format."""
    return getattr(import_module(name), _HOMES[name])


def deep_copy(value: Value) -> Value:
    return copy.deepcopy(value, {key: of_module(name) for key, name in shared().items()})


def is_own(value: Any) -> bool:
    """Whether it is a generator that the user made."""
    kinds = {(kind.__module__.partition(".")[0], kind.__name__) for kind in type(value).__mro__}
    return not kinds.isdisjoint({("random", "Random"), ("numpy", "BitGenerator")})
