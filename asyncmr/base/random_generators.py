"""Keeps the global generators of `random` and `numpy.random` from being copied with a job.

`from random import randint` gives a bound method of the global generator. If that generator were
copied with its state, every task would draw the same numbers.
"""

import copy
import sys
from importlib import import_module
from typing import Any, TypeVar

Value = TypeVar("Value")
_GENERATOR_ATTRIBUTES = {"random": "_inst", "numpy.random.mtrand": "_rand"}


def shared() -> dict[int, str]:
    """Maps the `id` of each global generator that has been imported to its module's name."""
    return {id(generator): name for name, generator in _imported_generators().items()}


def _imported_generators() -> dict[str, Any]:
    attributes = _GENERATOR_ATTRIBUTES.items()
    return {name: getattr(sys.modules[name], at) for name, at in attributes if name in sys.modules}


def of_module(name: str) -> Any:
    """Returns a module's global generator.

    Stored pickles call this function, so its name and module must not change.
    """
    return getattr(import_module(name), _GENERATOR_ATTRIBUTES[name])


def deep_copy(value: Value) -> Value:
    """Works like `copy.deepcopy`, but does not copy the global generators."""
    generators = _imported_generators().values()
    return copy.deepcopy(value, {id(generator): generator for generator in generators})


def is_own(value: Any) -> bool:
    """Whether a value is a random generator. Callers rule out the global ones first."""
    kinds = {(kind.__module__.partition(".")[0], kind.__name__) for kind in type(value).__mro__}
    return not kinds.isdisjoint({("random", "Random"), ("numpy", "BitGenerator")})
