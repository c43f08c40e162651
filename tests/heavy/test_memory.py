"""Memory does not grow with the data. Peaks are the kernel's own high-water marks."""

import os
import re
import resource
from pathlib import Path

import pytest

import asyncmr
from support import commands
from support.s3 import Bucket, connect, start_gateway

MB = 1_000_000
ALLOWANCE_BYTES = 150 * MB
SORT_BUFFER_BYTES = 64 << 20


def peak_bytes(pid):
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


class OneKey(asyncmr.Job):
    memory = SORT_BUFFER_BYTES

    def map(self, offset, line):
        for number in range(int(line)):
            yield "key", number

    def reduce(self, key, values):
        yield key, sum(values)

    def cleanup(self):
        peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        self.increment("peak", self.context.phase, peak)


class OneKeyCombined(OneKey):
    combine = OneKey.reduce


class ManyKeys(OneKey):
    reducers = 1
    reduce = asyncmr.aggregate.sum

    def map(self, offset, line):
        for number in range(int(line) // 5):
            yield f"key-{number}", 1


@pytest.mark.parametrize("job", [OneKey, OneKeyCombined, ManyKeys])
def test_a_runner_stays_near_its_sort_buffer(tmp_path, job):
    (tmp_path / "in").write_text("50000000")

    class Merging(job):
        def cleanup(self):
            if self.context.phase == "reduce":  # The same runner has sorted and merged by now.
                super().cleanup()

    result = asyncmr.run(Merging, input=tmp_path / "in", output=tmp_path / "out")

    peak = result.counters["peak"]["reduce"]
    print(f"{job.__name__}: {peak / MB:.0f} MB")
    assert SORT_BUFFER_BYTES / 2 < peak < SORT_BUFFER_BYTES + ALLOWANCE_BYTES
    assert result.counters["job"]["map_output_records"] >= 10_000_000


def test_daemons_stay_small_while_two_gigabytes_pass(own):
    own.start(workers=2)
    curl = f'curl -fsS --noproxy "*" -H "Authorization: Bearer $ASYNCMR_TOKEN" {own.url}/v1/files/f'
    script = f"head -c 2G /dev/zero | {curl} -T - >{os.devnull} && {curl} | wc -c"

    assert int(commands.run(["sh", "-c", script], env=own.env, timeout=600).stdout) == 2 << 30
    peaks = {name: peak_bytes(process.pid) for name, process in own.processes.items()}
    own.client.delete("/f", skip_trash=True)
    print({name: f"{peak / MB:.0f} MB" for name, peak in peaks.items()})
    assert max(peaks.values()) < ALLOWANCE_BYTES


def test_the_s3_gateway_stays_small_while_a_gigabyte_passes(own, tmp_path):
    own.start(workers=1).client.mkdir("/bucket")
    url = start_gateway(own, own)
    bucket, large = Bucket(connect(url), "bucket"), tmp_path / "large"
    large.touch()
    os.truncate(large, 1 << 30)
    with large.open("rb") as file:
        bucket.put("f", file)
    large.unlink()

    assert sum(map(len, bucket.get_object(Key="f")["Body"].iter_chunks(MB))) == 1 << 30
    own.client.delete("/bucket/f", skip_trash=True)
    print(f"the gateway: {(peak := peak_bytes(own.processes['s3'].pid)) / MB:.0f} MB")
    assert peak < ALLOWANCE_BYTES


def test_a_batch_job_groups_fifty_million_keys_within_its_memory(tmp_path):
    (tmp_path / "in").write_text("50000000")

    class Counts(asyncmr.BatchJob):
        input_format, reducers, memory = "text", 1, "256MiB"
        group_by, reduce = ["key"], {"rows": (None, "count"), "total": ("key", "sum")}

        def setup(self):
            import numpy  # noqa: F401
            import pyarrow.acero  # noqa: F401

            self.increment("before", self.context.phase, peak_bytes(os.getpid()))

        def map(self, batch):
            import numpy as np

            for start in range(0, int(batch["line"][0].as_py()), 100_000):
                yield {"key": np.arange(start, start + 100_000) * 2654435761 % (1 << 40)}

        def cleanup(self):
            self.increment("peak", self.context.phase, peak_bytes(os.getpid()))

    counters = asyncmr.run(Counts, input=tmp_path / "in", output=tmp_path / "out").counters

    peak, before = counters["peak"]["reduce"], counters["before"]["map"]
    print(f"A batch job: {peak / MB:.0f} MB, of which {before / MB:.0f} MB before any row")
    assert counters["job"]["reduce_output_records"] == 50_000_000
    assert peak < (256 << 20) + ALLOWANCE_BYTES
