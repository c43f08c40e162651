import pytest

import asyncmr
from support.gates import wait_at


class Inverse(asyncmr.Job):
    params = {"top": 0}

    def map(self, _, line):
        with open("unit") as file:
            yield self.params["top"] // int(line), file.read()


def test_a_retry_has_the_jobs_code_and_files_and_reads_the_input_as_it_is_now(
    client, home, tmp_path
):
    (tmp_path / "unit").write_text("m")
    client.write(f"{home}/in", "0\n")
    options = {"files": [tmp_path / "unit"], "params": {"top": 1 << 70}, "max_attempts": 1}
    job = client.submit(Inverse, f"{home}/in", f"{home}/out", **options)
    (tmp_path / "unit").unlink()
    first = job
    for _ in range(2):
        with pytest.raises(asyncmr.JobFailed, match="ZeroDivisionError"):
            job.wait()
        client.write(f"{home}/in", f"{_ << 69}\n", overwrite=True)
        job = job.retry()

    job.wait()
    assert client.read(f"{home}/out") == b"2\tm\n"
    with pytest.raises(asyncmr.Conflict, match="has succeeded"):
        job.retry()
    with pytest.raises(asyncmr.Conflict, match=f"retried already, as job {job.id}"):
        first.retry()
    with pytest.raises(asyncmr.NotFound):
        client.job("none").retry()


def test_logs_are_followed_to_the_end_and_a_cancelled_job_is_retried(client, home, gate):
    port = gate.port

    class Talks(asyncmr.Job):
        speculative = False

        def setup(self):
            print("before é")
            wait_at(port, self)
            print("after", end="")

    client.write(f"{home}/in", "x\n")
    job = client.submit(Talks, f"{home}/in", f"{home}/out")
    with pytest.raises(asyncmr.Conflict, match="has not ended"):
        job.retry()
    job.cancel()

    texts, seen = job.retry().follow_logs(), ""
    while not seen.endswith("before é\n"):
        seen += next(texts)
    gate.open()
    assert (seen + "".join(texts)).splitlines()[1:] == ["before é", "after"]


def test_an_error_in_a_pipeline_names_its_step():
    class Broken(asyncmr.Job):
        def map(self, key, value):
            raise KeyError(value)

    class Misspelt(asyncmr.Job):
        mapper = None

    for job in Broken, Misspelt:
        with pytest.raises(asyncmr.JobFailed, match=rf"in step 2 of 3 \({job.__name__}\)"):
            asyncmr.testing.run(asyncmr.Pipeline(asyncmr.Job, job, asyncmr.Job), ["x"])
