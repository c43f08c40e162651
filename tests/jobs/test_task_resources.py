"""What a task is given beside its input: GPUs, threads and side directories."""

import os

import pytest

import asyncmr
from asyncmr.scheduler import devices
from asyncmr.worker.config import named_gpus
from support.gates import wait_at
from support.waiting import until


@pytest.fixture
def source(client, home):
    client.write(f"{home}/in", "x\n")
    return f"{home}/in"


def test_gpus_are_shared_by_fractions_and_hidden_from_other_tasks(own, gate):
    own.start(workers=0).add_worker("w", "--gpus", "5,7", "--slots", 6)
    client, port = own.client, gate.port
    client.write("/in", "x\n" * 5)

    class Devices(asyncmr.Job):
        params = {"waits": False}
        speculative, split_size = False, 2

        def map(self, _, line):
            self.context.status = os.environ["CUDA_VISIBLE_DEVICES"]
            if self.params["waits"]:
                wait_at(port, self)
            yield self.context.status, None

    def running():
        attempts = [a for task in job.tasks() for a in task.attempts if a.state == "running"]
        return sorted(attempt.message for attempt in attempts)

    job = client.submit(Devices, "/in", "/out", task_gpus=0.5, params={"waits": True})
    until(lambda: running() == ["5", "5", "7", "7"])
    assert client.cluster().workers[0].busy_gpus == 2
    assert dict(client.run(Devices, "/in")).keys() == {""}
    gate.open()
    job.wait()

    assert dict(client.run(Devices, "/in", task_gpus=2)).keys() == {"5,7"}
    with pytest.raises(asyncmr.InvalidRequest, match="needs 3 GPUs"):
        client.run(Devices, "/in", task_gpus=3)
    with pytest.raises(asyncmr.InvalidRequest, match="whole number, or a fraction"):
        client.run(Devices, "/in", task_gpus=1.5)


def test_a_fraction_must_fit_on_one_device():
    assert devices.fit(1, [devices.thousandths(1 / 3)] * 3)
    assert devices.fit(2, [600, 400, 1000]) and not devices.fit(2, [600] * 3)


def test_gpus_are_counted_or_named(monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert list(map(named_gpus, [None, "2", "2,", ","])) == [[], ["0", "1"], ["2"], []]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3")
    assert named_gpus("1") == ["3"]
    with pytest.raises(asyncmr.InvalidRequest, match="has only 1"):
        named_gpus("2")


def test_numeric_libraries_keep_to_each_steps_task_cpus(own):
    client = own.start(workers=1, slots=2).client
    client.write("/in", "x\n")

    class One(asyncmr.Job):
        def map(self, _, seen):
            import polars
            import pyarrow

            yield None, [seen, pyarrow.cpu_count(), polars.thread_pool_size()]

    class Two(One):
        task_cpus = 2

    [(_, seen)] = client.run(asyncmr.Pipeline(Two, One), "/in")
    assert seen == [["x", 2, 2], 1, 1]


class ReadsModel(asyncmr.Job):
    def map(self, _, line):
        with open("model/deep/weights") as file:
            yield sorted(os.listdir("model")), file.read()


@pytest.mark.parametrize("where", ["local", "cluster", "testing"])
def test_a_side_file_may_be_a_directory(client, home, source, tmp_path, where):
    (tmp_path / "model/deep").mkdir(parents=True)
    (tmp_path / "model/deep/weights").write_text("42")
    (tmp_path / "model/_config").touch()
    client.upload(tmp_path / "model", f"{home}/v1")

    files = [f"{home}/v1#model" if where == "cluster" else tmp_path / "model"]
    if where == "testing":
        result = asyncmr.testing.run(ReadsModel, ["x"], files=files)
    else:
        result = client.run(ReadsModel, source, files=files)
    assert list(result) == [(["_config", "deep"], "42")]


def test_a_side_file_that_is_nowhere(client, source):
    with pytest.raises(asyncmr.NotFound, match="the side file /no/model does not exist"):
        client.submit(ReadsModel, source, files=["/no/model"])
