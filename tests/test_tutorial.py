"""The tutorial's files and commands, as they are written, print what it shows."""

import re
import sys
from pathlib import Path

from support import commands
from support.ports import free_port

TUTORIAL = Path(__file__).parents[1] / "docs/tutorial.md"
BLOCK = re.compile(r"(?:as `(\S+)`:\n\n)?```(\w+)\n(.*?)```", re.DOTALL)


def test_every_step_prints_what_is_shown(own, tmp_path):
    address, page = f"127.0.0.1:{free_port()}", TUTORIAL.read_text()
    fresh = "env", "-u", "ASYNCMR_TOKEN", "-u", "ASYNCMR_HOME", f"HOME={tmp_path}", "no_proxy=*"
    start = re.search("`asyncmr (cluster .*?)`", page)[1].split()
    own.spawn("cluster", *start, "--listen", address, prefix=fresh)
    own.wait_for_log("cluster", "is up at")

    script, shown = [f'PATH="{Path(sys.executable).parent}:$PATH"'], []
    for file_name, language, code in BLOCK.findall(page.replace("127.0.0.1:8470", address)):
        if language == "python":
            (tmp_path / file_name).write_text(code)
        elif language == "sh":
            script.append(code)
        else:
            script += [line[2:] for line in code.splitlines() if line.startswith("$ ")]
            shown += [line for line in code.splitlines() if not line.startswith("$ ")]

    printed = commands.run([*fresh, "sh", "-ec", "\n".join(script)], cwd=tmp_path).stdout
    assert shown and printed.splitlines() == shown
