"""Continuous jobs from the command line, by curl, and in the metrics."""

import os
import signal
import subprocess
from contextlib import contextmanager

from support import commands
from support.continuous import Totals, feed, time_of, values_in
from support.examples import FOLDER
from support.waiting import until

EXAMPLE = FOLDER / "errors_per_minute.py"
NOON = 1_704_110_400


def log(*requests):
    line = '10.0.0.1 - - [01/Jan/2024:13:{} +0100] "GET /p HTTP/1.1" {} 5\n'
    return "".join(line.format(*request) for request in requests)


@contextmanager
def started(*arguments, env=()):
    command = [*commands.ASYNCMR, *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=os.environ | dict(env), **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def test_a_local_run_prints_results_as_they_come_and_stops_on_ctrl_c(tmp_path):
    (tmp_path / "b").write_text(log(("00:01", 500), ("00:02", 200), ("01:30", 503)))
    with started("run", EXAMPLE, "-i", tmp_path, "--output-format", "csv") as process:
        assert process.stdout.readline().startswith("key")
        assert process.stdout.readline().strip() == f"500,{NOON},1"
        (tmp_path / "a").write_text(log(("01:10", 503), ("02:30", 200)))
        assert process.stdout.readline().strip() == f"503,{NOON + 60},2"

        process.send_signal(signal.SIGINT)
        rest, said = process.communicate(timeout=30)
    assert (process.returncode, rest) == (130, "")
    assert "cancelled" in said and "Traceback" not in said


def test_a_job_is_cancelled_when_its_results_are_no_longer_read(cluster, topic, name, tmp_path):
    (path := tmp_path / "job.py").write_text(
        f"import asyncmr\njob = asyncmr.Continuous(asyncmr.Job, name={name!r})"
    )
    topic.append(["first"])
    with started("run", path, "-i", f"topic://{topic.name}", env=cluster.env) as process:
        assert process.stdout.readline() == "first\n"
        process.stdout.close()
        topic.append(["second"])
        process.wait(30)

    assert not cluster.client.checkpoint(name).is_running


def test_a_backfill_takes_what_is_there_and_ends(tmp_path):
    (tmp_path / "log").write_text(log(("00:01", 500), ("00:59", 500)) + "not a request\n")

    done = commands.asyncmr("run", EXAMPLE, "-i", tmp_path, "--no-follow", "--flush")
    assert done.stdout == f"500\t{NOON}\t2\n" and "bad_records=1" in done.stderr
    assert ", 1 bad\n" in done.stderr  # The same summary is all that a running job shows.


def test_a_job_file_is_started_by_curl_and_inspected_by_commands(cluster, home, topic, table):
    name, client = "errors-per-minute", cluster.client
    client.upload(EXAMPLE, f"{home}/job.py")
    places = {"input": f"topic://{topic.name}", "output": f"table://{table.name}"}
    job = cluster.http("POST", "/v1/jobs", {"job": f"{home}/job.py", **places}).json
    try:
        cluster.cli("topic", "append", topic.name, input=log(("00:01", 500), ("01:30", 200)))
        until(lambda: values_in(table) == {(500, NOON): 1})
        assert cluster.http("GET", f"/v1/checkpoints/{name}").json["watermark"] == NOON + 60
        assert "held by partition 0" in cluster.cli("job", "status", job["id"]).stdout
        assert f"{name}  running" in cluster.cli("checkpoint", "ls").stdout
        assert f"job {job['id']} is running" in cluster.cli("checkpoint", "info", name).stdout
        assert cluster.http("DELETE", f"/v1/checkpoints/{name}").status == 409
    finally:
        cluster.cli("job", "cancel", job["id"])
    cluster.cli("checkpoint", "delete", name)
    assert cluster.http("GET", f"/v1/checkpoints/{name}").status == 404


def test_the_metrics_have_each_running_job(cluster, follow, topic, table, name):
    job = follow(Totals, topic, table, time=time_of, window=10)
    feed(job, topic, ["a", 25, 1])
    feed(job, topic, ["a", 1, 1])

    metrics = cluster.http("GET", "/metrics").body.decode()
    for figure in "lag{%s} 0.0", "watermark_seconds{%s} 25.0", "late_records_total{%s} 1.0":
        assert "asyncmr_continuous_" + figure % f'name="{name}"' in metrics
    assert f'asyncmr_continuous_records_per_second{{name="{name}"}}' in metrics
