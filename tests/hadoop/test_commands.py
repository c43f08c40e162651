"""Shell commands as a job, over REST and in the SDK."""

import pytest

import asyncmr
from asyncmr import kernel
from support.jobs import counts_of, prose

SUM = r"awk -F'\t' '{n[$1] += $2} END {for (w in n) print w FS n[w]}'"


def test_one_curl_call_runs_commands_and_lines_stay_as_they_are(cluster, client, home):
    client.write(f"{home}/in", b"b a\r\n\xff a\n")
    fields = {"mapper": "tr ' ' '\\n'", "reducer": "uniq -c | tr -d ' '", "input": [f"{home}/in"]}

    assert (
        cluster.http("POST", "/v1/jobs?wait=true", fields | {"output": f"{home}/out"}).status == 201
    )
    assert client.read(f"{home}/out") == b"2a\n1b\n1\xff\n"


def test_a_combiner_may_print_in_any_order_and_runs_at_each_spill(client, home):
    client.write(f"{home}/in", text := prose(2000))
    job = asyncmr.StreamingJob(r"xargs -n 999 printf '%s\t1\n'", SUM, combiner=SUM, reducers=2)
    # The twin's records are Python objects, so as many of them need more memory.
    result = client.run(job, home, memory="64KiB" if kernel.IS_COMPILED else "512KiB")

    assert {word: int(count) for word, count in result} == counts_of(text)
    own = result.counters["job"]
    assert own["spills"] and own["combine_input_records"] == len(text.split())
    assert own["combine_output_records"] < own["combine_input_records"] / 2


@pytest.mark.parametrize(
    ("mapper", "lines"),
    [
        ("head -c 30000000 /dev/zero >&2; wc -l", 1),
        ("yes | head -n 1000000", 1_000_000),
        ("cat >/dev/null", 0),
        ("exec >&- 2>&-; cat >/dev/null", 0),
        ("sleep 600 <&0 & echo done", 1),
        ("yes >&2 & echo done", 1),
        ("(while kill -0 $$; do :; done 2>&-; echo late) & echo done", 2),
    ],
)
def test_pipes_never_deadlock(client, home, mapper, lines):
    client.write(f"{home}/in", "line\n" * 1_000_000)
    job = asyncmr.StreamingJob(mapper, split_size="1GB")

    assert (
        client.run(job, f"{home}/in", f"{home}/out").counters["job"]["map_output_records"] == lines
    )


def test_commands_and_python_are_steps_of_one_pipeline(client, home):
    class Double(asyncmr.Job):
        def map(self, key, value):
            yield key, 2 * int(value)

    client.write(f"{home}/in", "a\t1\n")
    pipeline = asyncmr.Pipeline(
        asyncmr.StreamingJob("tr a b"), Double, asyncmr.StreamingJob("tr b c")
    )

    assert list(client.run(pipeline, home)) == [("c", "2")]
