"""Replaces a `requirements.txt` among a job's requirements by the packages that it lists."""

import os
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from asyncmr.base import paths
from asyncmr.base.errors import InvalidRequest, NotFound

_COMMENT = re.compile(r"(^|\s)#.*")
_INCLUDE = re.compile(r"(?:-r|--requirement)[\s=]*(.+)")
_HASH = re.compile(r"\s+--hash[\s=]\S+")


def expanded(given: Any) -> list[Any]:
    def each(item: Any) -> Iterator[Any]:
        is_file = isinstance(item, os.PathLike) or str(item).endswith((".txt", ".in"))
        return _listed_in(Path(item), []) if is_file else iter([item])

    return [found for item in paths.listed(given) for found in each(item)]


def _listed_in(path: Path, above: list[Path]) -> Iterator[str]:
    if not path.is_file():
        raise NotFound(f"the requirements file {path} does not exist")
    if path.resolve() in above:
        raise InvalidRequest(f"the requirements file {path} includes itself")
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise InvalidRequest(f"the requirements file {path} is not UTF-8") from None
    if _HASH.search(text := text.replace("\\\n", " ")):
        warnings.warn(f"the hashes in {path} are not checked", stacklevel=1)
    for line in text.splitlines():
        line = _HASH.sub("", _COMMENT.sub("", line)).strip()
        if included := _INCLUDE.fullmatch(line):
            yield from _listed_in(path.parent / included[1], [*above, path.resolve()])
        elif line:
            yield line
