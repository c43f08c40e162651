"""Converts values from numpy, pandas, Arrow and similar libraries to plain Python values.

This module imports none of those libraries.
"""

import operator
import sys
from collections import deque
from collections.abc import Mapping
from contextlib import nullcontext
from datetime import date, datetime, timedelta
from typing import Any

from asyncmr.base.errors import InvalidRequest

_BUILT_IN = {type(None), bool, int, float, str, bytes}
_ARRAY_LIBRARIES = {"jaxlib", "numpy", "pandas", "polars", "pyarrow", "torch"}
_DAYS_OR_LONGER = "Y", "M", "W", "D"
_NANOSECONDS = {
    "ns": 1,
    "us": 10**3,
    "ms": 10**6,
    "s": 10**9,
    "m": 60 * 10**9,
    "h": 3600 * 10**9,
    "D": 86_400 * 10**9,
    "W": 7 * 86_400 * 10**9,
}


def numpy_kind(value: Any) -> str:
    """The `dtype.kind` of a numpy scalar, and "" for any other value."""
    numpy = sys.modules.get("numpy")
    return str(value.dtype.kind) if numpy and isinstance(value, numpy.generic) else ""


def scalar(value: Any) -> Any:
    """Converts a numpy scalar to the Python value that equals it, if there is one.

    Any other value is returned unchanged.
    """
    kind = numpy_kind(value)
    if not kind:
        return value
    if kind == "M":
        return _from_datetime64(value)
    if kind == "f" and value.itemsize > 8:
        return float(value) if float(value) == value else value
    return value.item() if kind in "biufSU" else value


def setting(value: Any, name: str = "a setting") -> Any:
    """Like `scalar`, but also converts a duration to seconds, and the contents of a mapping."""
    if isinstance(value, Mapping):
        return {setting(key): setting(item, key) for key, item in value.items()}
    if is_missing(value):  # It would be stored as None, which for a duration means "for ever".
        raise InvalidRequest(f"{name} cannot be {value!r}")
    if numpy_kind(value) == "m":
        return _seconds_in(value, name)
    return value.total_seconds() if isinstance(value, timedelta) else scalar(value)


def _seconds_in(duration: Any, name: str) -> float:
    """It counts in Python's integers, since numpy's own conversions can overflow in silence."""
    unit, multiple = sys.modules["numpy"].datetime_data(duration.dtype)
    if unit not in _NANOSECONDS:
        raise InvalidRequest(f"{name} cannot be {duration!r}; use a unit from weeks to nanoseconds")
    return float(int(duration.astype("int64")) * multiple * _NANOSECONDS[unit] / 10**9)


def _from_datetime64(value: Any) -> Any:
    """Converts a `datetime64` to a date or datetime, if that loses nothing.

    `item()` alone would return an integer for a time in nanoseconds.
    """
    is_date = sys.modules["numpy"].datetime_data(value.dtype)[0] in _DAYS_OR_LONGER
    cut = value if is_date else value.astype("datetime64[us]")
    return cut.item() if cut == value and isinstance(cut.item(), date) else value


def with_nanoseconds(value: Any) -> tuple[datetime, int]:
    """Splits a `datetime`, `Timestamp` or `datetime64` into a datetime and extra nanoseconds."""
    if isinstance(value, datetime):
        return value, getattr(value, "nanosecond", 0)
    cut = value.astype("datetime64[us]")
    if not isinstance(cut.item(), datetime) or value.astype("datetime64[ns]") != value:
        raise ValueError(f"{value!r} is outside the years 1 to 9999, or finer than a nanosecond")
    return cut.item(), int((value - cut).astype("timedelta64[ns]").astype(int))


def is_missing(value: Any) -> bool:
    """Whether it is pandas' NA, or a NaT."""
    if numpy_kind(value) in ("M", "m"):
        return bool(value != value)
    pandas = sys.modules.get("pandas")
    return pandas is not None and (value is pandas.NaT or value is pandas.NA)


def _library_of(value: Any) -> str:
    """Names the array library that a value's class or one of its bases comes from, or else ""."""
    names = (kind.__module__.partition(".")[0] for kind in type(value).__mro__)
    return next((name for name in names if name in _ARRAY_LIBRARIES), "")


def contents_of(value: Any) -> list[Any] | dict[Any, Any] | None:
    """Returns the items of an array or a series, or the rows of a table, or else None."""
    library, kind = _library_of(value), type(value)
    if library == "pandas" and hasattr(kind, "to_dict"):
        return _labelled_contents(value)
    if library in ("numpy", "pandas") and _dtype_kind(value) in ("M", "m") and value.ndim:
        return list(value)  # `tolist` would give integers for nanoseconds.
    for name in ("to_pylist", "to_dicts", "tolist", "to_list") if library else ():
        if hasattr(kind, name):
            return items if isinstance(items := getattr(value, name)(), list) else None
    return None


def _labelled_contents(value: Any) -> list[Any] | dict[Any, Any]:
    """Returns the contents of a pandas series or frame, with any index beyond row numbers."""
    has_labels = value.index.name is not None or _dtype_kind(value.index) != "i"
    if value.ndim == 2:
        return list((value.reset_index() if has_labels else value).to_dict("records"))
    if not has_labels:
        return list(value)
    return dict(value.items()) if value.index.is_unique else list(value.items())


def spelled_out(value: Any) -> Any:
    """Replaces the arrays in a value by lists, and numpy's scalars by Python's.

    A long array prints only its first and last items, but a list prints them all.
    """
    if type(value) in _BUILT_IN:
        return value
    if isinstance(value, dict | list | tuple | deque):
        items = list(value.values() if isinstance(value, dict) else value)
        if all(map(operator.is_, spelled := list(map(spelled_out, items)), items)):
            return value
        if isinstance(value, dict):
            return dict(zip(value, spelled, strict=True))
        return tuple(spelled) if isinstance(value, tuple) else spelled
    return scalar(value) if (contents := contents_of(value)) is None else spelled_out(contents)


def _dtype_kind(value: Any) -> str:
    return getattr(getattr(value, "dtype", None), "kind", "")


def widened(term: Any) -> Any:
    """Converts a term of a sum to a type that is wide enough for adding.

    numpy adds booleans as a logical `or`, and lets its narrow types overflow.
    """
    library = "" if type(term) in _BUILT_IN else _library_of(term)
    if library == "numpy" and not term.ndim:
        return scalar(term[()])
    if library == "pandas" and getattr(term, "ndim", 0) == 2:
        return term.apply(widened)
    if library == "polars" and hasattr(term, "dtype") and not term.dtype.is_float():
        is_whole = term.dtype.is_integer() or str(term.dtype) == "Boolean"
        return term.cast(sys.modules["polars"].Int128) if is_whole else term
    kind = _dtype_kind(term) if library else ""
    if kind == "u" and term.size and term.max() >= 1 << 63:
        return term.astype(object)
    if kind in ("b", "i", "u"):
        return term.astype("Int64" if hasattr(term.dtype, "na_value") else "int64")
    return term.astype("float64") if kind == "f" and term.dtype.itemsize == 2 else term


def add(total: Any, term: Any) -> Any:
    """Adds two `widened` terms. Arrays switch to Python integers if 64 bits would overflow."""
    result = total + term
    if _dtype_kind(result) == "i" and (abs(total * 1.0 + term - result) > 1 << 62).any():
        total, term = (side.astype(object) if _dtype_kind(side) else side for side in (total, term))
        return total + term
    return result


def as_text(value: Any) -> str:
    """Works like `str`, but prints every item of every array, on one line."""
    numpy = sys.modules.get("numpy")
    if type(value) in _BUILT_IN or isinstance(value, date) or numpy_kind(value):
        return str(value)
    # An object of the user's may print arrays of its own.
    whole = {"threshold": sys.maxsize, "linewidth": sys.maxsize, "floatmode": "unique"}
    with numpy.printoptions(**whole) if numpy else nullcontext():
        return str(spelled_out(value))
