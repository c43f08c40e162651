"""HBase's Thrift types, from the definition file that happybase installs."""

from importlib.resources import files
from typing import Any

import thriftpy2
from thriftpy2.thrift import TType

from asyncmr.base.errors import InvalidRequest

thrift: Any = thriftpy2.load(str(files("happybase") / "Hbase.thrift"), "asyncmr_hbase_thrift")

_PYTHON_TYPES: dict[int, Any] = {
    TType.BOOL: bool,
    TType.BYTE: int,
    TType.I32: int,
    TType.I64: int,
    TType.STRING: bytes,
    TType.BINARY: bytes,
    TType.LIST: list,
    TType.MAP: tuple,
    TType.STRUCT: dict,
}
# Thrift lets a client leave out any field. For these, that has a meaning.
_OPTIONAL = {"attributes", "columns", "startRow", "stopRow"}
_WITH_OPTIONAL_VALUE = "Mutation", "checkAndPut_args"


def bound(kind: Any, fields: dict[int, Any]) -> Any:
    """Make a struct from the fields that `wire` has read. One that it lacks is an error."""
    found, owner = kind(), kind.__name__
    for number, value in fields.items():
        if not (field := kind.thrift_spec.get(number)):
            raise InvalidRequest(f"field {number} of {owner} is not supported")
        setattr(found, field[1], _checked(value, field[0], field[2], field[1]))
    if len(fields) < len(kind.thrift_spec) and kind is not thrift.TScan:
        for name, value in vars(found).items():
            is_optional = name in _OPTIONAL or (name == "value" and owner in _WITH_OPTIONAL_VALUE)
            if value is None and not is_optional:
                raise InvalidRequest(f"{owner} needs `{name}`")
    return found


def _checked(value: Any, code: int, inner: Any, name: str) -> Any:
    if type(value) is not _PYTHON_TYPES[code]:
        raise InvalidRequest(f"`{name}` has the wrong Thrift type")
    if code == TType.STRUCT:
        return bound(inner, value)
    if code == TType.LIST:
        item_code, item_inner = inner if isinstance(inner, tuple) else (inner, None)
        return [_checked(item, item_code, item_inner, name) for item in value]
    return value
