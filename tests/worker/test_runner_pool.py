"""The pool of runners, and the limits that they are held to."""

import asyncio
import os

import asyncmr
from asyncmr.worker import fork_server
from asyncmr.worker.runner_pool import RunnerPool
from support.gates import wait_at
from support.waiting import until


async def test_a_new_job_evicts_one_idle_runner():
    pool = RunnerPool(3, fork_server.start())
    try:
        idle = [await pool.take("old") for _ in range(3)]
        await asyncio.gather(*(runner.pid for runner in idle))
        for runner in idle:
            pool.give_back(runner)
        await pool.take("new")

        assert [await pool.take("old") for _ in range(2)] == idle[1:]
        assert await idle[0].exit_code
    finally:
        await pool.close()


def test_memory_that_a_forked_child_shares_counts_once(client, home, gate):
    port = gate.port

    class Forks(asyncmr.Job):
        task_memory, max_attempts = "450MiB", 1

        def map(self, offset, line):
            held = b"x" * (250 << 20)
            if (child := os.fork()) == 0:
                os.read(os.pipe()[0], 1)
            for step in range(3):  # The worker measures between its reports of progress.
                self.context.status = f"step {step}"
                wait_at(port, self)
            os.kill(child, 9)
            yield 0, len(held)

    client.write(f"{home}/f", "a")
    job = client.submit(Forks, home, f"{home}/out")
    for step in range(3):
        arrival = gate.next()
        until(lambda step=step: job.tasks()[1].attempts[0].message == f"step {step}")
        arrival.release()

    assert job.wait().state == "succeeded"
