"""A fault leaves a full account of itself."""

from support.jobs import assert_counted, gated, prose
from support.waiting import until


def test_failed_and_lost_attempts_stay_listed_after_a_restart(own, gate):
    own.start("--worker-timeout", 3, workers=2).client.write("/in", text := prose(10))
    job = own.client.submit(gated(gate), "/in", "/out", reducers=1)
    gate.next().release("fail")
    (mapped := gate.next()).release()
    reducing = gate.next()
    own.kill(mapped.worker)
    own.wait_for("dead", mapped.worker)
    if reducing.worker != mapped.worker:
        reducing.release("fail")  # So that it needs the map's output again.
    (again := gate.next()).release()
    last = gate.next()

    def account():
        tasks = job.tasks()[1:]
        return [[(a.worker, a.state, a.lost, a.message) for a in t.attempts] for t in tasks]

    maps, reduces = before = account()
    own.restart("coordinator")
    until(lambda: account() == before)

    assert "told to fail" in maps[0][3]
    assert maps[1:] == [
        (mapped.worker, "succeeded", True, f"its output on {mapped.worker} was lost"),
        (again.worker, "succeeded", False, ""),
    ]
    was_lost = reducing.worker == mapped.worker
    assert reduces[0][1:3] == (("killed", True) if was_lost else ("failed", False))
    last.release()
    assert_counted(own.client, job, text)
    assert account()[0] == maps


def test_over_a_thousand_damaged_files_are_counted_and_paged(own, tmp_path):
    client = own.start("--worker-timeout", 3, workers=1).client
    (folder := tmp_path / "small").mkdir()
    for number in range(1002):
        (folder / f"{number:04}").write_text("x")
    client.upload(folder, "/small")
    token = client.create_token("last", "read", paths=["/small/1001"])
    own.kill("w1")
    own.wait_for("dead", "w1")

    first, rest = client.fsck(), own.http("GET", "/v1/fsck?offset=1000").json

    assert (len(first.damaged_files), first.damaged_total) == (1000, 1002)
    assert rest["damaged_files"] == ["/small/1000", "/small/1001"]
    assert own.http("GET", "/v1/fsck", token=token).json["damaged_files"] == ["/small/1001"]
    assert "2 more are damaged" in own.cli("fs", "fsck", status=1).stdout
