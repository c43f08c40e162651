"""The pickler that jobs and values share: cloudpickle, made safe for lazy annotations.

From Python 3.14, an annotation may name something that does not exist yet, or that exists only for
a type checker. cloudpickle fails on a function with such an annotation. For a dataclass with one,
it pickles every global of the class's module.
"""

import functools
import sys
from types import FunctionType
from typing import Any

import cloudpickle

if sys.version_info >= (3, 14):
    import annotationlib

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        """Pickles an annotation that cannot be evaluated as its text."""

        def reducer_override(self, obj: Any) -> Any:
            if isinstance(obj, annotationlib.ForwardRef):
                return annotationlib.ForwardRef, (obj.__forward_arg__,)
            try:
                return super().reducer_override(obj)
            except NameError:
                if not isinstance(obj, FunctionType):
                    raise
                return super().reducer_override(_with_forward_references(obj))

    def _with_forward_references(function: FunctionType) -> FunctionType:
        """A copy, so that the user's own function can still resolve its annotations later."""
        copy = FunctionType(
            function.__code__,
            function.__globals__,
            argdefs=function.__defaults__,
            closure=function.__closure__,
            kwdefaults=function.__kwdefaults__,
        )
        for name in (*functools.WRAPPER_ASSIGNMENTS, "__dict__"):
            setattr(copy, name, getattr(function, name))
        copy.__annotations__ = annotationlib.get_annotations(
            function, format=annotationlib.Format.FORWARDREF
        )
        return copy

else:
    Pickler = cloudpickle.Pickler
