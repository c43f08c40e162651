"""Runs batch jobs on real files, through the real tasks but in this process, which is quick."""

import time
from contextlib import chdir
from itertools import count
from types import SimpleNamespace

import pyarrow as pa
import pyarrow.parquet as pq

import asyncmr
from asyncmr.coordinator.jobs.submission import new_job_id
from asyncmr.engines import driver
from asyncmr.wire.api import JobRequest
from asyncmr.wire.protocol import Assignment
from asyncmr.wire.tasks import JobSpec
from asyncmr.worker.runner.attempts import Attempts
from asyncmr.worker.runner.code import loading
from asyncmr.worker.runner.sorting import fetch
from asyncmr.worker.runner.task import Task


def job(**members):
    return type("Made", (asyncmr.BatchJob,), members)


class Runner:
    def __init__(self, folder):
        self._folder, self._numbers = folder, count()

    def __call__(self, job, *inputs, suffix="", **options):
        """Each input is a table, a file's content, or else the one path to read."""
        (folder := self._folder / str(next(self._numbers))).mkdir()
        (source := folder / "in").mkdir()
        for index, content in enumerate(inputs):
            path = source / f"{index:03}{suffix}"
            if isinstance(content, pa.Table):
                pq.write_table(content, path, row_group_size=10_000)
            elif isinstance(content, str | bytes):
                path.write_bytes(content.encode() if isinstance(content, str) else content)
            else:
                source = content
        output = options.pop("output", folder / "out")
        request = JobRequest(job="job", input=f"file:{source}")
        spec = JobSpec(new_job_id(), request, f"file:{output}", [], [], time.time())
        attempts = Attempts(lambda task: loading.name_and_steps(job, options))

        def perform(launch):
            home = str(folder / "jobs" / spec.id)
            task = Task(Assignment(launch, "", "local", "", [str(folder)], home, "", 0))
            task.may_fork = False
            return attempts.run(task, fetch.fetch_partition)

        with chdir(folder):
            status = driver.run(spec, "local", 2, lambda stage: map(perform, stage))
        if status.error:
            raise asyncmr.JobFailed(status)
        return Finished(status=status, output=output, counters=status.counters.get("job", {}))


class Finished(SimpleNamespace):
    @property
    def parts(self):
        return sorted(self.output.rglob("part-*"))

    @property
    def table(self):
        return pa.concat_tables(pq.ParquetFile(part).read() for part in self.parts)

    @property
    def rows(self):
        return self.table.to_pylist() if self.parts else []
