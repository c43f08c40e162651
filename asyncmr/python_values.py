"""Values from numpy, pandas and Arrow as Python's own. None of those libraries is imported here."""

import sys
from contextlib import nullcontext
from datetime import date, datetime
from typing import Any

_BUILT_IN = {type(None), bool, int, float, str, bytes}
_DAYS_OR_LONGER = "Y", "M", "W", "D"


def numpy_kind(value: Any) -> str:
    """The `dtype.kind` of a numpy scalar, and "" for any other value."""
    numpy = sys.modules.get("numpy")
    return str(value.dtype.kind) if numpy and isinstance(value, numpy.generic) else ""


def scalar(value: Any) -> Any:
    """The Python value that equals a numpy scalar. If there is none, the scalar itself."""
    kind = numpy_kind(value)
    if not kind:
        return value
    if kind == "M":
        return _moment(value)
    if kind == "f" and value.itemsize > 8:
        return float(value) if float(value) == value else value
    return value.item() if kind in "biufSU" else value


def _moment(value: Any) -> Any:
    """`item` alone would give an integer for a time in nanoseconds."""
    is_date = sys.modules["numpy"].datetime_data(value.dtype)[0] in _DAYS_OR_LONGER
    cut = value if is_date else value.astype("datetime64[us]")
    return cut.item() if cut == value and isinstance(cut.item(), date) else value


def with_nanoseconds(value: Any) -> tuple[datetime, int]:
    """A `datetime`, `Timestamp` or `datetime64`, and the nanoseconds beyond its microseconds."""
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


def items_of(value: Any) -> list[Any] | None:
    """All items of an array or a series, or the rows of a table. None for any other value."""
    if hasattr(value, "to_pylist"):
        return list(value.to_pylist())
    if hasattr(value, "to_dicts"):
        return list(value.to_dicts())
    if hasattr(value, "to_dict") and hasattr(value, "columns"):
        return list(value.to_dict("records"))
    if getattr(getattr(value, "dtype", None), "kind", "") in ("M", "m") and value.ndim:
        return list(value)  # `tolist` would give integers for nanoseconds.
    listing = getattr(value, "tolist", None) or getattr(value, "to_list", None)
    return items if listing and isinstance(items := listing(), list) else None


def spelled_out(value: Any) -> Any:
    """With lists for the arrays in it, which print only their ends, and Python's own scalars."""
    kind = type(value)
    if kind in _BUILT_IN:
        return value
    if kind in (list, tuple):
        return kind(map(spelled_out, value))
    if kind is dict:
        return {name: spelled_out(item) for name, item in value.items()}
    return scalar(value) if (items := items_of(value)) is None else spelled_out(items)


def as_text(value: Any) -> str:
    """As `str`, but with every item of every array, on one line."""
    numpy = sys.modules.get("numpy")
    if type(value) in _BUILT_IN or isinstance(value, date) or numpy_kind(value):
        return str(value)
    # An object of the user's may print arrays of its own.
    whole = {"threshold": sys.maxsize, "linewidth": sys.maxsize, "floatmode": "unique"}
    with numpy.printoptions(**whole) if numpy else nullcontext():
        return str(spelled_out(value))
