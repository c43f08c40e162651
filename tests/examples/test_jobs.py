"""Each example against an independent computation."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import asyncmr
from support import commands
from support.examples import CASES, FOLDER


def run(name, folder):
    case = CASES[name](folder)
    return asyncmr.run(FOLDER / f"{name}.py", case.inputs, **case.options), case.expected


def test_sessions(tmp_path):
    result, expected = run("sessions", tmp_path)

    assert sorted((s["visitor"], s["start"], s["pages"]) for _, s in result) == expected
    assert max(pages for _, _, pages in expected) > 2


def test_join(tmp_path):
    result, expected = run("join", tmp_path)

    assert sorted((row["order"], row["name"]) for _, row in result) == expected
    assert result.counters["orders"] == {"without a customer": 200 - len(expected)}


def test_tfidf(tmp_path):
    result, expected = run("tfidf", tmp_path)

    assert dict(result) == {word: pytest.approx(scores) for word, scores in expected.items()}


def test_near_duplicates(tmp_path):
    result, expected = run("near_duplicates", tmp_path)

    assert sorted(document["id"] for _, document in result) == expected == list(range(20))


@pytest.mark.slow
def test_pagerank(tmp_path):
    result, expected = run("pagerank", tmp_path)

    assert dict(result) == pytest.approx(expected, abs=1e-6)
    assert 10 < len(result.status.stages) < 150


@pytest.mark.slow
def test_kmeans(tmp_path):
    result, expected = run("kmeans", tmp_path)

    assert [list(centre) for _, centre in sorted(result)] == [pytest.approx(c) for c in expected]
    assert result.status.warnings == []


@pytest.mark.slow
def test_the_streaming_examples(tmp_path):
    (tmp_path / "log").write_text('"GET /" 200 5\n"GET /" 200 7\nodd\n')

    def stream(*arguments):
        return commands.asyncmr(
            "streaming", "-input", tmp_path, *arguments, cwd=FOLDER / "streaming"
        )

    statuses = stream("-file", "statuses.pl", "-mapper", "statuses.pl", "-reducer", "aggregate")
    awk = "-mapper", "awk -f words.awk", "-reducer", "awk -f sum.awk"

    assert statuses.stdout == "200 bytes\t12\n200 requests\t2\n"
    assert "unreadable=1" in statuses.stderr
    assert "200\t2\n5\t1\n" in stream("-files", "words.awk,sum.awk", *awk).stdout


def test_revenue_is_checked_and_then_printed(tmp_path):
    sales = {"customer": [7, 7, 8], "cents": [100, 10, 1], "quantity": [3, 4, 2]}
    pq.write_table(pa.table(sales), tmp_path / "sales")
    words = FOLDER / "revenue.py", "-i", tmp_path / "sales"

    assert "columns: customer int64, revenue int64" in commands.asyncmr("check", *words).stdout
    assert commands.asyncmr("run", *words).stdout == '{"customer":7,"revenue":340}\n'
