"""Draw docs/speed.svg from docs/benchmarks.md: every job that Spark and DuckDB also ran, warm."""

import math
import re
from collections import defaultdict
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"
ROW = re.compile(r"^\| (\S+) \| \S+ s \| ([\w ]+) \| \S+ s \| ([\d.]+)×", re.MULTILINE)
PEERS = "Spark RDDs", "Hadoop", "Spark DataFrames", "DuckDB"
LABELS_WIDTH, COLUMN_WIDTH, ROW_HEIGHT, TOP = 140, 170, 22, 62
DOUBLING_WIDTH = 19  # The scale is logarithmic, so that a loss looks as large as the same win.


def bar(middle, y, ratio):
    length = round(abs(math.log2(ratio)) * DOUBLING_WIDTH)
    is_win = ratio >= 1
    x, colour = (middle, "#3d85c6") if is_win else (middle - length, "#e07b39")
    label_x, anchor = (middle - 5, "end") if is_win else (middle + 5, "start")
    yield f'<rect x="{x}" y="{y}" width="{length}" height="16" fill="{colour}"/>'
    yield f'<text x="{label_x}" y="{y + 13}" text-anchor="{anchor}">{ratio:.2g}×</text>'


def chart(table):
    jobs = defaultdict(dict)
    for job, peer, ratio in ROW.findall(table):
        if peer in PEERS:
            jobs[job][peer] = float(ratio)
    width, bottom = LABELS_WIDTH + COLUMN_WIDTH * len(PEERS), TOP + ROW_HEIGHT * len(jobs)
    yield (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{bottom + 10}" '
        'font-family="sans-serif" font-size="13">'
    )
    yield '<rect width="100%" height="100%" fill="white"/>'
    title = "How many times as fast asyncmr is. Blue is a win, and orange a loss."
    yield f'<text x="12" y="24" font-weight="bold">{title}</text>'
    for row, job in enumerate(jobs):
        yield f'<text x="12" y="{TOP + ROW_HEIGHT * row + 13}">{job}</text>'
    for column, peer in enumerate(PEERS):
        middle = LABELS_WIDTH + COLUMN_WIDTH * column + COLUMN_WIDTH // 2
        yield f'<text x="{middle}" y="{TOP - 12}" text-anchor="middle">{peer}</text>'
        yield f'<path d="M{middle} {TOP - 4}V{bottom}" stroke="gray"/>'
        for row, ratios in enumerate(jobs.values()):
            if peer in ratios:
                yield from bar(middle, TOP + ROW_HEIGHT * row, ratios[peer])
    yield "</svg>\n"


if __name__ == "__main__":
    (DOCS / "speed.svg").write_text("\n".join(chart((DOCS / "benchmarks.md").read_text())))
