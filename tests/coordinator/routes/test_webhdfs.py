"""WebHDFS, with the real clients."""

import zlib

import fsspec
import hdfs
import pandas
import pytest

from support.cluster import TOKEN


@pytest.fixture
def store(cluster, home):
    return hdfs.TokenClient(cluster.url, TOKEN, root=home)


def test_the_hdfs_package_reads_writes_and_manages_files(store, client, home):
    store.write("d/f é", iter([b"a" * 3000, b"b"]), blocksize=1024, replication=2)
    store.write("d/f é", b"c", append=True)
    store.makedirs("e")
    store.rename("d/f é", "e")
    store.set_replication("e/f é", 1)
    store.set_times("e/f é", access_time=1500, modification_time=2500)
    status, whole = store.status("e/f é"), b"a" * 3000 + b"bc"

    with store.read("e/f é", offset=2999, length=2) as reader:
        assert reader.read() == b"ab"
    assert client.read(f"{home}/e/f é") == whole
    assert [status[k] for k in ("length", "replication", "accessTime", "modificationTime")] == [
        3002,
        1,
        1500,
        2500,
    ]
    assert store.checksum("e/f é")["bytes"] == f"{zlib.crc32(whole):08x}"
    assert (store.content(".")["fileCount"], store.content(".")["directoryCount"]) == (1, 3)
    assert [store.delete("d"), store.delete("d"), store.list(".")] == [True, False, ["e"]]


def test_the_hdfs_package_copies_trees(store, tmp_path):
    (tmp_path / "tree/deep").mkdir(parents=True)
    (tmp_path / "tree/deep/a").write_text("a")
    store.upload("copy", str(tmp_path / "tree"))
    store.upload("copy/deep/a", str(tmp_path / "tree/deep/a"), overwrite=True)
    store.download("copy", str(tmp_path / "back"))

    assert (tmp_path / "back/deep/a").read_text() == "a"


@pytest.mark.parametrize(
    ("action", "exception"),
    [
        (lambda store: store.status("absent"), "FileNotFoundException"),
        (lambda store: store.write("d/f", b"x"), "FileAlreadyExistsException"),
        (lambda store: store.delete("d"), "PathIsNotEmptyDirectoryException"),
        (lambda store: store.set_owner("d", "x"), "UnsupportedOperationException"),
        (lambda store: store.set_replication("d/f", 99), "IllegalArgumentException"),
    ],
)
def test_errors_have_hadoops_shape(store, action, exception):
    store.write("d/f", b"x")

    with pytest.raises(hdfs.HdfsError) as raised:
        action(store)
    assert raised.value.exception == exception


def test_pandas_and_pyarrow_work_through_fsspec(cluster, home):
    url, options = cluster.url.replace("http", "webhdfs") + home, {"token": TOKEN}
    table = pandas.DataFrame({"n": range(1000), "s": "é"})
    table.to_parquet(f"{url}/t.parquet", storage_options=options)
    table.to_csv(f"{url}/t.csv.gz", index=False, storage_options=options)
    system, _ = fsspec.url_to_fs(url, **options)
    with system.open(f"{home}/pieces", "wb", block_size=4) as file:
        file.writelines([b"first ", b"second"])

    assert pandas.read_parquet(f"{url}/t.parquet", storage_options=options).equals(table)
    assert pandas.read_csv(f"{url}/t.csv.gz", storage_options=options).equals(table)
    assert system.cat(f"{home}/pieces") == b"first second"
    assert system.glob(f"{home}/t.*") == [f"{home}/t.csv.gz", f"{home}/t.parquet"]
    with pytest.raises(PermissionError):
        fsspec.url_to_fs(url, token="wrong")[0].ls("/")


def test_a_write_is_redirected_with_the_token_which_stays_out_of_the_log(cluster, home):
    route = f"/webhdfs/v1{home}/f?op=create&Overwrite=TRUE&delegation={TOKEN}"
    response = cluster.http("PUT", route, token=None)
    cluster.http("GET", f"{route}&{'x' * 9000}", token=None)

    assert response.status == 307
    assert response.headers["Location"] == f"{cluster.url}{route}&data=true"
    assert TOKEN not in cluster.log("coordinator")


def test_a_redirect_keeps_a_proxys_scheme_and_odd_requests_are_refused(cluster, store, home):
    def put(query, **headers):
        return cluster.http("PUT", f"/webhdfs/v1{home}/f?{query}", headers=headers)

    proxied = put("op=CREATE", Host="proxy.test", **{"X-Forwarded-Proto": "https"})

    assert proxied.headers["Location"].startswith("https://proxy.test/webhdfs/")
    assert put("op=CREATE", Host="a:b:c").status == 400
    assert put("op=RENAME&destination=/x%ff").status == 400


def test_many_appends_make_one_map(store, client, home):
    for number in range(5):
        store.write("f", b"a\n", append=number > 0)
    result = client.run("wordcount", home)

    assert (dict(result), result.counters["job"]["maps"]) == ({"a": 5}, 1)


def call(cluster, method, path, operation, **options):
    return cluster.http(method, f"/webhdfs/v1{path}?op={operation}", **options)


def test_a_listing_comes_in_batches(cluster, home, tmp_path):
    for number in range(1002):
        (tmp_path / f"{number:04}").touch()
    cluster.client.upload(tmp_path, f"{home}/d")

    def batch(after):
        answer = call(cluster, "GET", f"{home}/d", f"LISTSTATUS_BATCH&startAfter={after}").json
        listing = answer["DirectoryListing"]
        statuses = listing["partialListing"]["FileStatuses"]["FileStatus"]
        return len(statuses), statuses[-1]["pathSuffix"], listing["remainingEntries"]

    assert [batch(""), batch("0999")] == [(1000, "0999", 2), (2, "1001", 0)]


def test_block_locations_cover_the_range(cluster, home):
    cluster.client.write(f"{home}/f", b"x" * 2500, block_size=1024, replication=2)
    answer = call(cluster, "GET", f"{home}/f", "GETFILEBLOCKLOCATIONS&offset=1500").json

    found = answer["BlockLocations"]["BlockLocation"]
    assert [(b["offset"], b["length"], len(b["names"])) for b in found] == [
        (1024, 1024, 2),
        (2048, 452, 2),
    ]


def test_a_rename_with_options_replaces_only_when_told(cluster, client, home):
    def rename(options):
        operation = f"RENAME&destination={home}/b&renameoptions={options}"
        return call(cluster, "PUT", f"{home}/a", operation)

    for name in "ab":
        client.write(f"{home}/{name}", name)

    assert rename("NONE").json["RemoteException"]["exception"] == "FileAlreadyExistsException"
    assert [rename("OTHER").status, rename("OVERWRITE").status] == [400, 200]
    assert client.read(f"{home}/b") == b"a"
    assert f"{home}/b" in [entry.path for entry in client.trash()]


def test_the_trash_root_is_within_the_tokens_paths(cluster, home, new_user):
    user = new_user("write", home)
    answer = call(cluster, "GET", f"{home}/f", "GETTRASHROOT", token=user.token)

    assert answer.json == {"Path": f"{home}/.Trash/{user.name}"}


def test_a_refusal_names_the_kind_of_authentication(cluster):
    answer = call(cluster, "GET", "/", "LISTSTATUS", token="wrong")

    assert (answer.status, answer.headers["WWW-Authenticate"].split()[0]) == (401, "Bearer")
