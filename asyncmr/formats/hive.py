"""Directories such as `region=eu`, which stand for a column of the files in them, as in Hive."""

import re
from urllib.parse import unquote

from asyncmr.base import paths

_FOLDER = re.compile(r"(?<=/)([^/=?]+)=([^/]*)(?=/)")
_ESCAPED = re.compile(r"""[\x00-\x1f\x7f"#%'*/:=?\\{\[\]^]""")
_NULL = "__HIVE_DEFAULT_PARTITION__"


def columns_in(path: str) -> dict[str, str | None]:
    found = _FOLDER.findall(path.partition("?")[0] if paths.is_web_address(path) else path)
    return {unquote(k): None if v == _NULL else unquote(v) for k, v in found}


def folder_of(columns: dict[str, str | None]) -> str:
    return "/".join(f"{_escaped(name)}={_escaped(text)}" for name, text in columns.items())


def _escaped(text: str | None) -> str:
    if text is None:
        return _NULL
    if text == _NULL or text.upper() == "NULL":  # DuckDB takes both for null, unless escaped.
        return f"%{ord(text[0]):02X}{text[1:]}"
    return _ESCAPED.sub(lambda found: f"%{ord(found[0]):02X}", text)
