"""Making, listing, revoking and outliving tokens."""

import http.client
from contextlib import closing

import pytest

import asyncmr
from support import commands
from support.jobs import gated
from support.waiting import until


def test_the_command_line_makes_lists_and_revokes(cluster, home):
    name = "cli" + home[1:]
    flags = "--role", "write", "--path", f"{home}/", "--path", "table://sales-", "--expires", "90d"
    token = cluster.cli("admin", "token", "create", name, *flags).stdout.strip()
    as_user = cluster.env | {"ASYNCMR_TOKEN": token}

    commands.asyncmr("fs", "mkdir", f"{home}/made", env=as_user)
    assert (
        "outside the paths" in commands.asyncmr("fs", "mkdir", "/x", env=as_user, status=1).stderr
    )
    [line] = [
        line for line in cluster.cli("admin", "token", "ls").stdout.splitlines() if name in line
    ]
    assert line.endswith(f"{home} table://sales-")
    [info] = [each for each in cluster.client.tokens() if each.name == name]
    assert round(info.expires - info.created) == 90 * 24 * 3600
    assert token.partition(".")[2].encode() not in cluster.http("GET", "/v1/backup").body

    cluster.cli("admin", "token", "revoke", name)
    assert cluster.http("GET", "/v1/cluster", token=token).status == 401
    assert cluster.client.create_token(name, "read") != token
    assert cluster.http("GET", "/v1/cluster", token=token).status == 401
    cluster.client.revoke_token(name)


@pytest.mark.parametrize(
    ("wrong", "complaint"),
    [
        ({"name": "a b"}, "name"),
        ({"name": "admin"}, "cluster's own"),
        ({"role": "root"}, "role"),
        ({"role": "admin", "paths": ["/a"]}, "cannot be kept to paths"),
        ({"paths": ["sales"]}, "such as /sales"),
        ({"paths": ["/sales/*"]}, "no wildcard"),
        ({"paths": ["table://sales-*"]}, "no wildcard"),
        ({"paths": ["file:/tmp"]}, "such as /sales"),
        ({"paths": ["/.asyncmr/results"]}, "cannot be in"),
        ({"expires": "soon"}, "not a duration"),
        ({"expires": "9999999d"}, "longer than"),
        ({"expires": "0d"}, "at once"),
    ],
)
def test_a_bad_token_is_refused(cluster, wrong, complaint):
    answer = cluster.http("POST", "/v1/tokens", {"name": "never", "role": "read"} | wrong)

    assert answer.status in (400, 409)
    assert complaint in answer.message


def test_a_retry_gets_the_same_token(cluster, home):
    wanted, key = {"name": home[1:], "role": "read"}, {"Idempotency-Key": home}
    first, again = (cluster.http("POST", "/v1/tokens", wanted, key).json for _ in range(2))

    assert first == again
    assert cluster.http("POST", "/v1/tokens", wanted).status == 409
    cluster.client.revoke_token(home[1:])


def test_revocation_reaches_jobs_shards_open_requests_and_the_page(
    cluster, home, topic, table, new_user, gate
):
    ann = new_user("run")
    ann.write(f"{home}/in", "a")
    (rows := ann.table(table.name)).put("k", {"n": 1})
    job = ann.submit(gated(gate), f"{home}/in", f"{home}/out")
    task = gate.next()
    cookie = cluster.http("GET", f"/?token={ann.token}", token=None).headers["Set-Cookie"]
    page = {"Cookie": cookie.partition(";")[0]}
    assert cluster.http("GET", "/v1/jobs", None, page, None).status == 200

    with closing(http.client.HTTPConnection(cluster.url.partition("//")[2], timeout=20)) as waiting:
        own = {"Authorization": f"Bearer {ann.token}"}
        waiting.request("GET", f"/v1/topics/{topic.name}/records?wait=50", headers=own)
        ann.cluster()  # The long poll has arrived by now.
        cluster.client.revoke_token(ann.name)
        with pytest.raises(ConnectionError):
            waiting.getresponse()

    assert cluster.client.job(job.id).status().state == "cancelled"
    task.wait_for_death()
    with pytest.raises(asyncmr.Unauthorized):
        rows.get("k")
    assert cluster.http("GET", "/v1/jobs", None, page, None).status == 401


def test_a_token_expires_everywhere(table, new_user):
    ann = new_user("write", expires=2)

    def is_refused():
        try:
            ann.table(table.name).get("k")
        except asyncmr.Unauthorized as error:
            return str(error)

    assert "has expired" in until(is_refused)


def test_a_cookie_has_its_tokens_paths_and_reads_no_secrets(cluster, home, new_user):
    def status(token, path):
        cookie = cluster.http("GET", f"/?token={token}", token=None).headers["Set-Cookie"]
        return cluster.http("GET", path, None, {"Cookie": cookie.partition(";")[0]}, None).status

    ann, admin = new_user("read", home), new_user("admin")

    assert [status(ann.token, f"/v1/stat{path}") for path in (home, "/elsewhere")] == [200, 403]
    assert {status(admin.token, f"/v1/{name}") for name in ("tokens", "audit", "backup")} == {401}
