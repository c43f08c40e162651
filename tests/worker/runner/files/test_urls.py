"""Inputs and outputs on web, FTP and SFTP servers."""

import gzip
import re

import pytest

import asyncmr
from support import servers
from support.jobs import counts_of, prose

TEXT = prose(300)


def ranged(data, headers, most=1 << 30):
    start = int(re.fullmatch(r"bytes=(\d+)-", headers["Range"])[1])
    end = min(len(data), start + most)
    return 206, {"Content-Range": f"bytes {start}-{end - 1}/{len(data)}"}, data[start:end]


@pytest.mark.parametrize(
    ("answer", "maps"),
    [
        (lambda path, headers: ranged(TEXT, headers), 4),
        (lambda path, headers: ranged(TEXT, headers, most=1000), 4),
        (lambda path, headers: (200, {"Content-Length": len(TEXT)}, TEXT), 1),
        (lambda path, headers: (200, {}, TEXT), 1),
    ],
    ids=["with ranges", "with short ranges", "without ranges", "without a length"],
)
def test_a_web_server_is_read_whatever_it_supports(client, answer, maps):
    with servers.web(answer) as url:
        result = client.run("wordcount", f"{url}/f", split_size=len(TEXT) // 4)

    assert (dict(result), result.counters["job"]["maps"]) == (counts_of(TEXT), maps)


def test_a_presigned_query_is_sent_as_it_is_and_a_busy_server_is_asked_again(client):
    target, asked = "/a%20b.gz?Signature=x%2By%3D&Scope=a/b*", []

    def answer(path, headers):
        asked.append(path)
        return (503, {}, b"busy") if len(asked) in (1, 3) else ranged(gzip.compress(TEXT), headers)

    with servers.web(answer) as url:
        assert dict(client.run("wordcount", url + target)) == counts_of(TEXT)
    assert set(asked) == {target}


def test_a_refusal_is_named_and_never_read_as_data(client):
    with (
        servers.web(lambda *_: (403, {}, b"go away")) as url,
        pytest.raises(asyncmr.JobFailed, match="/f answers 403 Forbidden"),
    ):
        client.run("wordcount", f"{url}/f?Signature=secret")


def test_an_answer_that_is_cut_short_is_never_the_end_of_the_file(client):
    with (
        servers.web(lambda *_: (200, {"Content-Length": len(TEXT)}, TEXT[:99])) as url,
        pytest.raises(asyncmr.JobFailed, match="broke off"),
    ):
        client.run("wordcount", f"{url}/f")


@pytest.mark.parametrize("server", [servers.ftp, servers.sftp])
def test_a_file_server_is_read_and_written_and_its_password_is_not_shown(client, tmp_path, server):
    (tmp_path / "in/x").mkdir(parents=True)
    (tmp_path / "in/x/a#1.txt").write_bytes(TEXT)
    with server(tmp_path) as url:
        job = "wordcount", f"{url}/in/**/a??.txt".replace("s3", "%733"), f"{url}/new/out"
        client.run(*job, reducers=2, output_format="csv")
        status = client.run(*job, overwrite=True, split_size=len(TEXT) // 2).status
        with pytest.raises(asyncmr.JobFailed, match=r"ann:\*\*\*@") as refused:
            client.run("wordcount", f"{url}/in".replace(servers.PASSWORD, "wr0ng"))
    rows = (line.split("\t") for line in (tmp_path / "new/out/part-00000").read_text().splitlines())

    assert {word: int(count) for word, count in rows} == counts_of(TEXT)
    assert sorted(path.name for path in tmp_path.glob("new/**/*")) == [
        "_SUCCESS",
        "out",
        "part-00000",
    ]
    assert servers.PASSWORD not in repr(status)
    assert "wr0ng" not in repr(refused.value.status)
