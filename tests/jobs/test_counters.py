"""Counters at their edges."""

import pytest

import asyncmr


class Counts(asyncmr.Job):
    params = {"group": "own", "amount": 1}

    def map(self, offset, line):
        self.increment(self.params["group"], "n", self.params["amount"])


@pytest.mark.parametrize("amount", [1 << 62, -1 << 62, (1 << 64) - 1])
def test_a_total_past_64_bits_fails_the_job(client, home, amount):
    client.write(f"{home}/f", "a\n" * 8)
    job = client.submit(Counts, home, params={"amount": amount}, split_size=2)

    with pytest.raises(asyncmr.JobFailed, match="own/n has outgrown 64 bits"):
        job.wait()
    assert abs(job.status().counters["own"]["n"]) == (1 << 63) - 1


def test_the_group_job_holds_only_our_own(client, home):
    client.write(f"{home}/f", "a\n")
    script = asyncmr.StreamingJob(mapper="echo reporter:counter:job,maps,5 >&2; cat")
    counters = client.run(script, home, f"{home}/_out").counters

    assert (counters["job"]["maps"], counters["Job"]) == (1, {"maps": 5})
    with pytest.raises(asyncmr.JobFailed, match="asyncmr's own"):
        client.run(Counts, home, params={"group": "job"}, max_attempts=1)


def test_bad_records_are_limited_for_all_steps_together(client, home):
    class DropsOne(asyncmr.Job):
        def map(self, key, value):
            yield key, 1 / int(value) - 1

    client.write(f"{home}/f", "0\n1\n")
    twice = asyncmr.Pipeline(DropsOne, DropsOne)

    assert client.run(twice, home, max_bad_records=2).counters["job"]["bad_records"] == 2
    with pytest.raises(asyncmr.JobFailed, match="more than 1 records are bad"):
        client.run(twice, home, max_bad_records=1)
