"""The README's commands and programs, as they are written."""

import re
import shutil
import sys
from pathlib import Path

from support import commands
from support.ports import free_port

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"```(sh|python)\n(.*?)```", re.DOTALL)


def test_every_block_runs(own, tmp_path):
    address, readme = f"127.0.0.1:{free_port()}", (ROOT / "README.md").read_text()
    for name in "LICENSE", "README.md":
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/asyncmr").symlink_to(Path(sys.executable).with_name("asyncmr"))
    fresh = "env", "-u", "ASYNCMR_TOKEN", "-u", "ASYNCMR_HOME", f"HOME={tmp_path}", "no_proxy=*"
    start = re.search("`asyncmr (cluster .*?)`", readme)[1].split()
    own.spawn("cluster", *start, "--listen", address, prefix=fresh)
    own.wait_for_log("cluster", "is up at")

    printed = []
    for language, code in BLOCK.findall(readme.replace("127.0.0.1:8470", address)):
        # The install itself is in `make heavy`.
        code = code.replace("pip install .", f'PATH="{tmp_path}/bin:$PATH"')
        shell = ("sh", "-ec") if language == "sh" else (sys.executable, "-c")
        printed.append(commands.run([*fresh, *shell, code], cwd=tmp_path).stdout)

    licence = (ROOT / "LICENSE").read_text().split()
    words, books = licence.count("Software"), licence + readme.split()
    assert f"Software\t{words}\n" in printed[0] and printed[0] in printed[2]
    mentions = books.count("asyncmr")
    assert printed[1::2] == [f"{words}\n", f"{mentions}\n{mentions + 1}\n"]
