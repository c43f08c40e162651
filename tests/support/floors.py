"""Prints requirements that pin each dependency to its floor, with the tools that tests need.

With --tools-only it prints just the tools.
"""

import re
import sys
import tomllib
from pathlib import Path

TOOLS = "boto3", "duckdb", "hypothesis", "pandas", "pytest"

project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
extras = project["optional-dependencies"]
if "--tools-only" not in sys.argv:
    optional = extras["hbase"] + extras["kafka"] + extras["parquet"]
    # The oldest s3fs cannot be installed beside the tests' boto3.
    optional += [each for each in extras["s3"] if not each.startswith("s3fs")]
    for requirement in project["dependencies"] + optional:
        print(re.sub(r">=([\d.]+)(,<[\d.]+)?", r"==\1", requirement))
print(*(pinned for pinned in extras["dev"] if pinned.startswith(TOOLS)), sep="\n")
