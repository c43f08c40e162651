"""Coordinators join and leave, and standbys are turned on and off."""

import tarfile
from pathlib import Path

from support.waiting import until

LONG_NAME = "n" * 240


def test_standbys_are_turned_on_and_off_and_on_again(group):
    client = group.client
    group.spawn_coordinator("c1", has_etcd=False)
    group.wait_for_log("c1", "is up at")
    group.add_worker("w1")
    client.write("/before", "1")
    group.kill("c1")

    group.start_coordinator(names=["c1"])
    group.start_coordinator(names=["c2"])
    assert "copied the metadata" in group.log("c2")
    group.erase("c1")
    client.write("/with", "2")

    group.processes["c2"].terminate()
    assert group.processes["c2"].wait() == 0
    group.spawn_coordinator("c2", has_etcd=False)
    client.write("/without", "3")
    assert client.cluster().coordinators == []

    group.kill("c2")
    group.start_coordinator(names=["c2", "c3"])
    group.erase("c2")
    assert client.read("/before") + client.read("/with") + client.read("/without") == b"123"
    assert client.fsck().healthy


def test_a_cluster_of_the_first_release_gets_standbys(group):
    with tarfile.open(Path(__file__).parents[1] / "stored/format-1.tar.gz") as stored:
        stored.extractall(group.folder, filter="data")
    (group.folder / "coordinator").rename(group.folder / "c1")

    group.start_coordinator(names=["c1", "c2"])
    before = group.client.usage("/"), group.client.cluster().id
    group.erase("c1")

    assert before[0].files > 0
    assert (group.client.usage("/"), group.client.cluster().id) == before


def test_the_journal_stays_small_and_a_late_standby_copies_a_snapshot(group, tmp_path):
    group.start_coordinator()
    late, other = group.standbys()
    group.kill(late)
    (tmp_path / "tree").mkdir()
    for number in range(4000):
        (tmp_path / "tree" / f"{number}{LONG_NAME}").touch()
    group.client.upload(tmp_path / "tree", "/tree")
    group.client.set_replication("/tree", 2)
    group.client.delete("/tree", recursive=True, skip_trash=True)  # One large entry, at least.
    group.client.upload(tmp_path / "tree", "/tree")

    until(lambda: group.etcd.stored_bytes() < 1 << 20)
    assert "copied the metadata" not in group.log(other)
    group.restart(late)
    active = group.until_level("c1", "c2", "c3")
    assert "copied the metadata" in group.log(late)
    group.erase(active)
    assert group.client.usage("/tree").files == 4000
    group.erase(group.until_level())
    assert group.client.usage("/tree").files == 4000


def test_a_standby_with_another_token_never_takes_over(group):
    group.start_coordinator(names=["c1"])
    (group.folder / "token").write_text("another")
    group.spawn_coordinator("c2", "--token-file", "token")

    until(lambda: any("different token" in text for text in group.client.cluster().warnings))
    group.restart("c1")
    assert group.until_level("c1") == "c1"


def test_an_outdated_directory_is_left_as_it_is(group):
    group.start_coordinator(names=["c1", "c2"])
    group.kill(stray := group.standbys()[0])
    group.spawn_coordinator(stray, has_etcd=False)
    group.wait_for_log(stray, "is up at")
    assert group.ask(stray, "POST", "/v1/mkdir/only-here").status == 201
    group.kill(stray)
    group.client.mkdir("/meanwhile")

    group.spawn_coordinator(stray)
    until(lambda: any("has changes that" in text for text in group.client.cluster().warnings))
    group.kill(stray)
    group.spawn_coordinator(stray, has_etcd=False)
    group.wait_for_log(stray, "is up at")
    assert group.ask(stray, "GET", "/v1/stat/only-here").status == 200
