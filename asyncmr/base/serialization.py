"""Serializes Python values as msgpack, keeping their types.

None, bool, 64-bit int, float, str, bytes, list and dict are plain msgpack. A tuple is an array
whose first item is the empty extension 1, so (7,) is 92 C7 00 01 07. Anything else is extension 2,
holding a pickle.
"""

import io
import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import IO, Any
from weakref import WeakValueDictionary

import msgpack

from asyncmr.base import limits, pickling

_TUPLE_MARK = msgpack.ExtType(1, b"")
_PICKLE = 2

# Classes that were sent with a job cannot be imported, so they are looked up here by name.
_shipped_classes: WeakValueDictionary[tuple[str, str], type] = WeakValueDictionary()
_referred_to: ContextVar[set[type] | None] = ContextVar("referred_to", default=None)


def register_classes(shipped: list[Any]) -> None:
    """Lets values refer to these classes by name, so that no value carries their definitions."""
    for cls in shipped:
        if isinstance(cls, type):
            _shipped_classes[cls.__module__, cls.__qualname__] = cls


@contextmanager
def classes_by_reference() -> Iterator[set[type]]:
    """For values that stay in this process. They can be read for as long as the set is kept.

    Otherwise a local class is pickled whole, and reading it back replaces its methods by copies.
    """
    classes: set[type] = set()
    token = _referred_to.set(classes)
    try:
        yield classes
    finally:
        _referred_to.reset(token)


def find_class(module: str, name: str) -> Any:
    """Finds a class that was sent with the job, or else imports it.

    Stored pickles call this function, so its name and module must not change.
    """
    return _shipped_classes.get((module, name)) or pickle.Unpickler(io.BytesIO()).find_class(
        module, name
    )


class _Pickler(pickling.Pickler):  # type: ignore[misc]
    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, type):
            name = obj.__module__, obj.__qualname__
            if (classes := _referred_to.get()) is not None:
                classes.add(obj)
                _shipped_classes[name := ("", str(id(obj)))] = obj
            if _shipped_classes.get(name) is obj:
                return find_class, name
        return super().reducer_override(obj)


def check_not_iterator(value: Any) -> None:
    if isinstance(value, Iterator):
        raise TypeError("an iterator cannot be a value; yield list(values) instead")


def _extend(value: Any) -> Any:
    """Encodes a value that msgpack has no type for: a tuple as a marked array, others by pickle."""
    if type(value) is tuple:
        return [_TUPLE_MARK, *value]
    check_not_iterator(value)
    out = io.BytesIO()
    _Pickler(out, protocol=5).dump(value)
    return msgpack.ExtType(_PICKLE, out.getvalue())


def _guard(value: Any) -> Any:
    """Pickles the values that msgpack would accept as they are, but return as another type."""
    kind = type(value)
    if kind is list or kind is tuple:
        return kind(map(_guard, value))
    if kind is dict:
        return dict(zip(map(_guard, value), map(_guard, value.values()), strict=True))
    return _extend(value) if kind is bytearray or kind is msgpack.ExtType else value


def _restore_extension(
    code: int, data: bytes, unpickle: Callable[[bytes], Any] = pickle.loads
) -> Any:
    if code == _PICKLE:
        return unpickle(data)
    return _TUPLE_MARK if (code, data) == _TUPLE_MARK else msgpack.ExtType(code, data)


def _restore_tuple(items: list[Any]) -> Any:
    return tuple(items[1:]) if items and items[0] is _TUPLE_MARK else items


_READ_OPTIONS = {
    "ext_hook": _restore_extension,
    "list_hook": _restore_tuple,
    "strict_map_key": False,
    "unicode_errors": "surrogatepass",
}


def pack_value(value: Any) -> bytes:
    try:
        value = _guard(value)
    except RecursionError:
        raise ValueError("a value contains itself, or is nested too deeply") from None
    packed: bytes = msgpack.packb(
        value, default=_extend, strict_types=True, unicode_errors="surrogatepass", buf_size=256
    )
    return packed


def unpack_value(data: bytes) -> Any:
    return msgpack.unpackb(data, **_READ_OPTIONS)


def unpack_values(
    file: IO[bytes], unpickle: Callable[[bytes], Any] = pickle.loads
) -> Iterator[Any]:
    """Yields every value in a file. Unlike a bare `Unpacker`, it raises if the last is cut off."""
    options = _READ_OPTIONS
    if unpickle is not pickle.loads:
        options = options | {"ext_hook": partial(_restore_extension, unpickle=unpickle)}
    unpacker = msgpack.Unpacker(max_buffer_size=2 * limits.RECORD_BYTES, **options)
    fed = whole = 0
    while data := file.read(1 << 18):
        unpacker.feed(data)
        fed += len(data)
        for value in unpacker:
            whole = unpacker.tell()
            yield value
    if whole != fed:
        raise EOFError(f"the data ends inside the value at byte {whole:,}")
