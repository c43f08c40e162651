"""Continuous jobs go on from the checkpoints that an earlier version stored."""

import pytest
from stored.make_continuous_fixture import JOBS, ON_TOPIC
from stored.make_fixture import start_from

from support.continuous import caught_up, pairs_in, values_in


@pytest.mark.parametrize("version", [1])
def test_stored_checkpoints_are_continued(own, tmp_path, version):
    client = start_from(own, f"continuous-{version}.tar.gz")
    client.write("/in/new", '["a", 0, 1000]')
    caught_up(client.job(client.checkpoint("totals").job))
    assert values_in(client.table("totals")) == {"a": 1260}

    (path := tmp_path / "jobs.py").write_text(JOBS)
    client.topic("events").append([["a", 3, 2], ["b", 20, 4]])
    for name in ON_TOPIC:
        output = client.checkpoint(name).output
        status = client.run(f"{path}:{name}", "topic://events", output, follow=False).status
        assert b"'bad'" in client.read(status.rejects)
    assert values_in(client.table("sums")) == {("a", 0): 3}
    assert values_in(client.table("lists")) == {("a", -5): [1, 2], ("a", 0): [1, 2]}
    assert values_in(client.table("sessions")) == {("a", 1): [1, 2]}
    assert pairs_in(client.topic("kept")) == [("a", [1]), ("a", [1, 2]), ("b", [4])]
    assert client.fsck().healthy
