"""What needs no cluster: class keywords, refusals, and the packing of a job's rows."""

import cloudpickle
import pytest

import asyncmr
import asyncmr.testing
from asyncmr.engines import job_check, spark
from asyncmr.jobs.pipeline import declared
from asyncmr.tables import job_rows, keys, rows


def test_a_class_keyword_is_inherited_and_others_pass_on():
    class Tagged:
        def __init_subclass__(cls, tag=None, **keywords):
            super().__init_subclass__(**keywords)
            cls.tag = tag

    class Base(asyncmr.Job, cell="count"):
        pass

    class Plain(asyncmr.Job):
        cell = "the job's own attribute"

    class Child(Plain, Base, Tagged, tag="t"):
        pass

    class Other(Child, cell="n"):
        pass

    shipped = cloudpickle.loads(cloudpickle.dumps(Child))
    jobs = Plain, Child, Child(), shipped, Other, asyncmr.StreamingJob("cat", cell="line")

    assert [declared(job, "cell") for job in jobs] == [None, "count", "count", "count", "n", "line"]
    assert Child.tag == "t"
    assert list(asyncmr.testing.run(Child, ["a"])) == [(0, "a")]
    with pytest.raises(TypeError):
        type("Misspelt", (asyncmr.Job,), {}, cells="n")


@pytest.mark.parametrize(
    "run",
    [
        lambda: asyncmr.run("wordcount", "table://t"),
        lambda: asyncmr.run("wordcount", __file__, "table://t"),
        lambda: asyncmr.testing.run("wordcount", "table://t"),
        lambda: asyncmr.testing.run("wordcount", ["a"], output="table://t"),
        lambda: job_check.passes("wordcount", ["table://t"], {}, 1, None),
        lambda: spark.run("wordcount", [__file__], "table://t", {}, None),
    ],
)
def test_engines_without_a_cluster_say_how_to_start_one(run):
    with pytest.raises(asyncmr.InvalidRequest, match=r"table://t.*`asyncmr cluster`"):
        run()


def test_a_job_packs_rows_as_a_put_does():
    values = [1, 1.5, "é", "\udcff", b"", None, True, [1, (2,)], {1: 2}, 1 << 64, bytearray(1)]
    pairs = [(index, {"v": value}) for index, value in enumerate(values)]

    packed = list(job_rows.packed(pairs, "value"))

    assert packed == [(keys.encode(key), rows.pack_cells(cells)) for key, cells in pairs]
