"""Coordinators join and leave, and standbys are turned on and off."""

import json

import pytest
from stored.make_fixture import FOR_EVER, unpack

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
    unpack(group, "format-1.tar.gz")
    (group.folder / "coordinator").rename(group.folder / "c1")

    group.start_coordinator(names=["c1", "c2"])
    before = group.client.usage("/"), group.client.cluster().id
    group.erase("c1")

    assert before[0].files > 0
    assert (group.client.usage("/"), group.client.cluster().id) == before


@pytest.mark.parametrize("version", [1])
def test_a_stored_standby_catches_up_from_a_stored_journal(group, version):
    unpack(group, f"standbys-{version}.tar.gz")
    for key, value in json.loads((group.folder / "etcd.json").read_text()).items():
        group.etcd.call("kv/put", key=key, value=value)

    group.start_coordinator(*FOR_EVER, names=["c2"])
    group.add_worker("w1")

    files = {entry.name: group.client.read(f"/{entry.name}") for entry in group.client.ls("/")}
    assert files == {"followed": b"1", "only-in-the-journal": b"2"}
    assert group.client.fsck().healthy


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


def test_a_coordinator_with_other_settings_does_not_become_a_second_active_one(group):
    group.start_coordinator(names=["c1", "c2"])
    first = group.until_level()
    until(lambda: all((group.folder / name / "group.json").exists() for name in ("c1", "c2")))
    group.kill(first)
    second = group.until_level()

    group.spawn_coordinator(first, has_etcd=False)
    assert "another coordinator of this cluster runs" in group.refusal(first)
    group.spawn_coordinator(first, "--etcd-prefix", "/other")
    group.wait_for_log(first, "is active for this cluster, but not through this journal")
    assert (group.role(first), group.role(second)) == ("standby", "active")


def test_a_directory_with_changes_of_its_own_is_left_as_it_is_and_never_wins(group):
    group.start_coordinator(names=["c1", "c2"])
    active, [stray] = group.until_level(), group.standbys()
    group.kill(stray)
    group.kill(active)

    def run_alone():
        group.spawn_coordinator(stray, has_etcd=False)
        group.wait_for_log(stray, "is up at")

    run_alone()
    for number in range(20):
        assert group.ask(stray, "POST", f"/v1/mkdir/only-here/{number}").status == 201
    group.kill(stray)
    group.restart(active)
    group.client.mkdir("/meanwhile")
    group.spawn_coordinator(stray)
    until(lambda: any("has changes that" in text for text in group.client.cluster().warnings))

    group.etcd.call("kv/deleterange", key="AA==", range_end="AA==")
    group.client.mkdir("/afterwards")
    assert [entry.name for entry in group.client.ls("/")] == ["afterwards", "meanwhile"]
    group.kill(stray)
    group.kill(active)
    run_alone()
    assert group.ask(stray, "GET", "/v1/stat/only-here").status == 200


def test_the_journal_is_not_replayed_over_a_restored_backup(group):
    group.start_coordinator(names=["c1"])
    group.client.mkdir("/kept")
    group.client.backup(backup := group.folder / "backup")
    group.client.mkdir("/mistake")
    group.kill("c1")
    group.cli("admin", "restore", backup, "--data-dir", group.folder / "c1")

    group.restart("c1")
    group.wait_for_log("c1", "after a restore, give a new --etcd-prefix")
    group.kill("c1")
    group.start_coordinator("--etcd-prefix", "/restored", names=["c1"])
    assert [entry.name for entry in group.client.ls("/")] == ["kept"]
