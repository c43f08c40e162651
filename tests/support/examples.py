"""Input for each example, with its answer from an independent computation."""

import json
import math
import random
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path

FOLDER = Path(__file__).parents[2] / "examples"


@dataclass
class Case:
    inputs: object
    expected: object
    options: dict = field(default_factory=dict)


def _save(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines))
    return path


def sessions(folder):
    chosen, start = random.Random(0), datetime(2024, 1, 1, tzinfo=UTC)
    hits = [
        (f"10.0.0.{n % 7}", start + timedelta(minutes=4 * n + chosen.randrange(4)))
        for n in range(300)
    ]
    hits = chosen.sample(hits, 200)
    _save(
        folder / "log",
        (f'{ip} - - [{at:%d/%b/%Y:%H:%M:%S %z}] "GET /p HTTP/1.1" 200 5' for ip, at in hits),
    )
    gap, ordered = timedelta(minutes=30), sorted(hits)
    firsts = [n for n, (ip, at) in enumerate(ordered) if not n or ordered[n - 1] < (ip, at - gap)]
    ends = [*firsts[1:], len(hits)]
    return Case(folder / "log", [(*ordered[a], b - a) for a, b in zip(firsts, ends, strict=True)])


def join(folder):
    names = {number: f"customer {number}" for number in range(30)}
    orders = [{"id": n, "customer": n * 7 % 33, "total": n / 4} for n in range(200)]
    inputs = {
        "orders": _save(folder / "orders", map(json.dumps, orders)),
        "customers": _save(folder / "customers", ["id,name", *(f"{n},{names[n]}" for n in names)]),
    }
    return Case(inputs, [(o["id"], names[o["customer"]]) for o in orders if o["customer"] in names])


def tfidf(folder):
    chosen, expected = random.Random(0), defaultdict(dict)
    (folder / "documents").mkdir()
    texts = {folder / f"documents/{n}": chosen.choices("abcdefghijkl", k=9) for n in range(8)}
    for path, words in texts.items():
        _save(path, words)
        for word, count in Counter(words).items():
            having = sum(word in other for other in texts.values())
            expected[word][str(path)] = count / 9 * math.log(8 / having)
    return Case(folder / "documents", expected)


def near_duplicates(folder):
    chosen = random.Random(0)
    texts = [[str(chosen.random()) for _ in range(120)] for _ in range(20)]
    texts += [["changed", *words[1:]] for words in texts[::2]] + [texts[1]]
    rows = [{"id": number, "text": " ".join(words)} for number, words in enumerate(texts)]
    shingles = [set(zip(words, words[1:], words[2:], strict=False)) for words in texts]

    def is_new(n):
        return all(len(shingles[n] & old) < 0.8 * len(shingles[n] | old) for old in shingles[:n])

    return Case(
        _save(folder / "corpus", map(json.dumps, rows)), list(filter(is_new, range(len(rows))))
    )


def pagerank(folder):
    import networkx

    graph = networkx.relabel_nodes(networkx.gnm_random_graph(60, 200, seed=1, directed=True), str)
    graph.remove_nodes_from(list(networkx.isolates(graph)))
    edges = _save(folder / "edges", map(" ".join, graph.edges))
    return Case(edges, networkx.pagerank(graph, tol=1e-12, max_iter=1000), {"reducers": 3})


def kmeans(folder):
    from sklearn.cluster import KMeans

    chosen = random.Random(0)
    points = [(chosen.gauss(n % 3 * 3, 1), chosen.gauss(n % 3 % 2 * 3, 1)) for n in range(300)]
    lines, first = [f"{x},{y}" for x, y in points], points[:9:3]
    centres = KMeans(3, init=first, n_init=1, tol=0).fit(points).cluster_centers_
    options = {"files": [_save(folder / "centres.txt", lines[:9:3])], "split_size": 4000}
    return Case(_save(folder / "points", lines), centres.tolist(), options)


CASES = {make.__name__: make for make in (sessions, join, tfidf, near_duplicates, pagerank, kmeans)}
