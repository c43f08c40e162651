"""Jobs whose expected output Hadoop itself wrote; `cases/README.md` says how."""

import gzip
import json
import re
import shutil
from pathlib import Path

import pytest

from support import commands

CASES = sorted(path.parent for path in Path(__file__).parent.glob("cases/*/case.json"))
QUICK = "files-and-archives", "jobconf-secondary-sort"
NORMALISE = {
    "bytes": bytes,
    "sorted-lines": lambda data: sorted(data.splitlines(keepends=True)),
    "gunzip-bytes": gzip.decompress,
}


def parts(folder, mode):
    return {path.name: NORMALISE[mode](path.read_bytes()) for path in folder.glob("[!._]*")}


def moved_to(home, arguments):
    """The same arguments, with the input and output under a directory of the cluster."""
    return [
        re.sub(r"(^|,)(?=input|out$)", rf"\1{home}/", word)
        if flag in ("-input", "-output")
        else word
        for flag, word in zip(["", *arguments], arguments, strict=False)
    ]


@pytest.mark.parametrize("where", ["embedded", "cluster"])
@pytest.mark.parametrize(
    "folder",
    [pytest.param(case, marks=() if case.name in QUICK else pytest.mark.slow) for case in CASES],
    ids=lambda folder: folder.name,
)
def test_the_parts_are_hadoops(folder, where, cluster, client, home, tmp_path):
    case, work = json.loads((folder / "case.json").read_text()), tmp_path / "work"
    shutil.copytree(folder, work)
    options = {"cwd": work, "status": 0 if case["succeeds"] else 1}
    if where == "embedded":
        done = commands.asyncmr("streaming", *case["args"], **options)
    else:
        client.upload(work, home)
        done = cluster.cli("streaming", *moved_to(home, case["args"]), **options)
        shutil.rmtree(work / "out", ignore_errors=True)
        if client.exists(f"{home}/out"):
            client.download(f"{home}/out", work / "out", merge=False)

    wanted = folder / ("expected" if case["succeeds"] else "out")
    mode = case.get("compare", "bytes")
    assert parts(work / "out", mode) == parts(wanted, mode)
    assert (work / "out/_SUCCESS").exists() == (case["succeeds"] or (wanted / "_SUCCESS").exists())
    for name, amount in (
        item for group in case.get("counters", {}).values() for item in group.items()
    ):
        assert f" {name}={amount}\n" in done.stderr
