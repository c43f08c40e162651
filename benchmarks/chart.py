"""Draw docs/speed.svg from the speed table in docs/benchmarks.md."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"
ROW = re.compile(r"^\| (\S+) \| \S+ s \| (Spark|Hadoop) \| \S+ s \| ([\d.]+)×", re.MULTILINE)
WIDTH, LABELS_WIDTH, BARS_WIDTH, ROW_HEIGHT, TOP = 640, 260, 320, 26, 40


def chart(table):
    rows = [(f"{job}, against {peer}", float(ratio)) for job, peer, ratio in ROW.findall(table)]
    unit = BARS_WIDTH / max(ratio for _, ratio in rows)
    bottom = TOP + ROW_HEIGHT * len(rows)
    yield (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 26}" '
        'font-family="sans-serif" font-size="13">'
    )
    yield '<rect width="100%" height="100%" fill="white"/>'
    yield '<text x="12" y="24" font-weight="bold">How many times as fast asyncmr is</text>'
    for number, (label, ratio) in enumerate(rows):
        y, length = TOP + ROW_HEIGHT * number, round(ratio * unit)
        yield f'<text x="{LABELS_WIDTH - 8}" y="{y + 14}" text-anchor="end">{label}</text>'
        yield f'<rect x="{LABELS_WIDTH}" y="{y}" width="{length}" height="19" fill="#5b9bd5"/>'
        yield f'<text x="{LABELS_WIDTH + length + 6}" y="{y + 14}">{ratio:.1f}×</text>'
    level = LABELS_WIDTH + round(unit)
    yield f'<path d="M{level} {TOP - 4}V{bottom}" stroke="black" stroke-dasharray="3"/>'
    yield f'<text x="{level}" y="{bottom + 15}" text-anchor="middle">the peer</text>'
    yield "</svg>\n"


if __name__ == "__main__":
    (DOCS / "speed.svg").write_text("\n".join(chart((DOCS / "benchmarks.md").read_text())))
