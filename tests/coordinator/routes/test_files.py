import io
import random

import pytest

import asyncmr
from support.waiting import until

MIB = 1 << 20


def noise(size):
    return random.Random(size).randbytes(size)


@pytest.mark.parametrize("size", [0, 1, 1023, 1024, 1025, 5000])
def test_a_file_comes_back_whatever_its_size_against_the_block(client, home, size):
    client.write(f"{home}/f", noise(size), block_size=1024)

    assert client.read(f"{home}/f") == noise(size)
    assert [b.size for b in client.stat(f"{home}/f").blocks] == [
        min(1024, size - start) for start in range(0, size, 1024)
    ]


@pytest.mark.parametrize("size", [MIB, 2 * MIB + 1, 5 * MIB])
def test_curl_streams_a_file_in_and_out(cluster, home, size):
    path = f"/v1/files{home}/new/parents/f"
    cluster.curl(f"{path}?block_size={2 * MIB}", "-f", "-T", "-", input=noise(size), text=False)

    assert cluster.curl(path, "-f", text=False).stdout == noise(size)


def test_each_block_is_on_as_many_disks_as_asked(cluster, client, home):
    for replication, copies in (1, 1), (2, 2), (None, 3), (5, 3):
        client.write(
            f"{home}/f", noise(3000), block_size=1024, replication=replication, overwrite=True
        )
        for block in client.stat(f"{home}/f").blocks:
            assert len(block.workers) == copies
            assert [path.parts[-4] for path in cluster.replicas(block.id)] == sorted(block.workers)


@pytest.mark.parametrize(
    ("header", "wanted"),
    [("1000-2100", slice(1000, 2101)), ("4000-", slice(4000, None)), ("-10", slice(-10, None))],
)
def test_a_range_may_span_blocks(cluster, client, home, header, wanted):
    client.write(f"{home}/f", noise(5000), block_size=1024)
    response = cluster.http("GET", f"/v1/files{home}/f", headers={"Range": f"bytes={header}"})

    assert (response.status, response.body) == (206, noise(5000)[wanted])


def test_a_range_past_the_end_is_refused(cluster, client, home):
    client.write(f"{home}/f", b"abc")

    assert cluster.http("GET", f"/v1/files{home}/f", headers={"Range": "bytes=3-"}).status == 416
    assert client.read(f"{home}/f", start=3) == b""


def test_a_directory_reads_as_its_files_in_name_order_less_the_hidden(client, home):
    for name in "b", "a/z", "_SUCCESS", ".hidden/x", "c":
        client.write(f"{home}/{name}", name + "\n")

    assert client.read(home) == b"a/z\nb\nc\n"
    with client.open(home) as file:
        assert list(file) == [b"a/z\n", b"b\n", b"c\n"]


def test_nothing_is_replaced_by_accident(cluster, client, home):
    client.write(f"{home}/d/f", "old")

    assert cluster.http("PUT", f"/v1/files{home}/d/f", b"new").status == 409
    assert cluster.http("PUT", f"/v1/files{home}/d?overwrite=true", b"new").status == 409
    assert cluster.http("PUT", f"/v1/files{home}/d/f/inner", b"new").status == 409
    assert cluster.http("DELETE", f"/v1/files{home}/d").status == 409
    assert cluster.http("DELETE", "/v1/files/?recursive=true").status == 400
    assert client.read(f"{home}/d/f") == b"old"
    assert cluster.http("PUT", f"/v1/files{home}/d/f?overwrite=true", b"new").status == 201
    assert client.read(f"{home}/d/f") == b"new"


def test_rename_moves_a_tree_and_replaces_nothing(client, home):
    client.write(f"{home}/a/f", "1")
    client.write(f"{home}/g", "2")
    client.rename(f"{home}/a", f"{home}/b/c")

    assert client.read(f"{home}/b/c/f") == b"1"
    assert not client.exists(f"{home}/a")
    with pytest.raises(asyncmr.AlreadyExists):
        client.rename(f"{home}/g", f"{home}/b/c/f")
    with pytest.raises(asyncmr.InvalidRequest, match="into itself"):
        client.rename(f"{home}/b", f"{home}/b/c")


def test_deleting_for_good_frees_the_disks(cluster, client, home):
    client.write(f"{home}/d/f", "data")
    [block] = client.stat(f"{home}/d/f").blocks
    client.delete(f"{home}/d", recursive=True, skip_trash=True)

    until(lambda: not cluster.replicas(block.id))
    with pytest.raises(asyncmr.NotFound):
        client.read(f"{home}/d/f")


@pytest.mark.parametrize("name", ["a b", "100%", "%2F", "é日本", "a?b#c", "[x]*", "a+b&c=d", "'\""])
def test_any_printable_name_is_kept(client, home, name):
    client.write(f"{home}/{name}", name)

    assert [entry.name for entry in client.ls(home)] == [name]
    assert client.read(f"{home}/{name}") == name.encode()


def test_a_listing_is_paged(cluster, client, home):
    for name in "abcde":
        client.mkdir(f"{home}/{name}")
    first = cluster.http("GET", f"/v1/stat{home}?limit=3").json
    second = cluster.http("GET", f"/v1/stat{home}?limit=3&after={first['next']}").json

    assert [entry["name"] for entry in first["entries"] + second["entries"]] == list("abcde")
    assert (first["type"], second["next"]) == ("directory", None)


def test_a_gzip_body_is_stored_as_it_is_sent(cluster, client, home):
    cluster.http("PUT", f"/v1/files{home}/f", b"not gzip", {"Content-Encoding": "gzip"})

    assert client.read(f"{home}/f") == b"not gzip"


def test_a_repeated_change_with_the_same_key_is_made_once(cluster, client, home):
    key = {"Idempotency-Key": home}
    statuses = [cluster.http("PUT", f"/v1/files{home}/f", b"x", key).status for _ in range(2)]

    assert statuses == [201, 201]
    assert cluster.http("PUT", f"/v1/files{home}/other", b"x", key).status == 409


def test_a_tree_is_copied_up_and_down(client, home, tmp_path):
    (tmp_path / "up/empty").mkdir(parents=True)
    (tmp_path / "up/_hidden").write_text("kept")
    client.upload(tmp_path / "up", f"{home}/tree")
    client.download(f"{home}/tree", tmp_path / "down", merge=False)

    assert (tmp_path / "down/_hidden").read_text() == "kept"
    assert (tmp_path / "down/empty").is_dir()


async def test_both_clients_work_inside_a_running_loop(cluster, client, home):
    client.write(f"{home}/blocking", "1\n")
    async with asyncmr.AsyncClient(cluster.url, token=cluster.env["ASYNCMR_TOKEN"]) as awaited:
        await awaited.upload(io.BytesIO(b"2\n"), f"{home}/waited")
        async with awaited.open(home) as file:
            assert [line async for line in file] == [b"1\n", b"2\n"]
        assert dict(await awaited.run("wordcount", input=home)) == {"1": 1, "2": 1}


@pytest.mark.slow
def test_files_are_there_after_everything_restarts(own):
    own.start(workers=2).client.write("/d/f", noise(5000), block_size=1024)
    own.restart("coordinator", "w1", "w2")

    assert own.client.read("/d/f") == noise(5000)
    assert own.client.fsck().healthy


def test_a_download_goes_through_a_link_and_keeps_the_mode(client, home, tmp_path):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "link").symlink_to("real")
    client.write(f"{home}/f", "new")
    client.download(f"{home}/f", tmp_path / "link")

    assert (tmp_path / "real").read_text() == "new"
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o600
