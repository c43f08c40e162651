"""Every route with every role. The table here is the specification, apart from the code's own."""

import re

import pytest

from asyncmr.coordinator import server
from asyncmr.coordinator.routes.webhdfs import handlers as webhdfs
from asyncmr.wire import protocol
from support.cluster import Cluster

ROLES = ["read", "write", "run", "admin", "cluster"]
# For each route: the least role, and whether a token for other paths may still call it.
RULES = {
    ("read", True): """GET /, POST /, GET /page/{name}, GET /openapi.json, GET /v1/role,
        GET /v1/cluster, GET /v1/fsck, GET /v1/jobs, GET /v1/trash, GET /v1/tables, GET /v1/topics,
        GET /v1/indexes, GET /v1/checkpoints, GET /v1/checkpoints/{name}, GET /internal/shards,
        GET /internal/page/cluster, POST /internal/page/sign-out,
        GET GETHOMEDIRECTORY, GET GETSERVERDEFAULTS, GET GETTRASHROOT, POST /webhdfs/token""",
    ("read", False): """GET /metrics, GET /v1/files/{path}, GET /v1/stat/{path},
        GET /v1/glob/{path}, GET /v1/usage/{path}, POST /internal/batches/{path},
        GET /v1/jobs/{id}, GET /v1/jobs/{id}/tasks, GET /v1/jobs/{id}/logs,
        GET /internal/page/jobs/{id}/tasks, GET /internal/page/files/{path},
        GET /internal/page/preview/{path},
        GET /v1/tables/{name}, GET /v1/tables/{name}/rows, GET /v1/tables/{name}/rows/{key},
        POST /v1/tables/{name}/batch, GET /v1/topics/{name}, GET /v1/topics/{name}/records,
        GET /v1/indexes/{name}, GET /v1/indexes/{name}/search, POST /v1/indexes/{name}/refresh,
        GET /v1/indexes/{name}/documents/{key}, GET /internal/locations/{kind}/{name},
        GET GETFILESTATUS, GET LISTSTATUS, GET GETCONTENTSUMMARY, GET GETFILECHECKSUM, GET OPEN,
        GET LISTSTATUS_BATCH, GET GETFILEBLOCKLOCATIONS, GET GET_BLOCK_LOCATIONS,
        GET /solr/{name}/select, POST /solr/{name}/query, GET /solr/{name}/admin/ping""",
    ("write", True): "PUT /internal/batches/{path}",
    ("write", False): """PUT /v1/files/{path}, DELETE /v1/files/{path}, POST /v1/mkdir/{path},
        POST /v1/rename/{path}, POST /v1/replication/{path}, POST /v1/restore/{path},
        PUT /v1/tables/{name}, DELETE /v1/tables/{name}, POST /v1/tables/{name}/restore,
        PUT /v1/tables/{name}/rows/{key}, DELETE /v1/tables/{name}/rows/{key},
        PATCH /v1/tables/{name}/properties, PUT /v1/topics/{name}, DELETE /v1/topics/{name},
        POST /v1/topics/{name}/restore, POST /v1/topics/{name}/records, PUT /v1/indexes/{name},
        DELETE /v1/indexes/{name}, POST /v1/indexes/{name}/restore,
        POST /v1/indexes/{name}/documents, DELETE /v1/indexes/{name}/documents/{key},
        PUT CREATE, POST APPEND, PUT MKDIRS, PUT RENAME, DELETE DELETE, PUT SETREPLICATION,
        PUT SETTIMES, POST /solr/{name}/update, GET /solr/{name}/update""",
    ("run", True): """POST /v1/jobs, DELETE /v1/checkpoints/{name},
        POST /internal/submissions/{id}/withdraw""",
    # The job is not the token's own.
    ("admin", False): """POST /v1/jobs/{id}/cancel, POST /v1/jobs/{id}/retry, DELETE /v1/trash,
        POST /v1/fsck/purge, POST /v1/workers/{name}/drain, DELETE /v1/workers/{name},
        POST /v1/rebalance, GET /v1/backup, POST /v1/failover, POST /v1/tokens, GET /v1/tokens,
        DELETE /v1/tokens/{name}, GET /v1/audit""",
    ("cluster", False): """GET /internal/control, GET /internal/shard-hosts, GET /internal/snapshot,
        GET /internal/downloads/{path}, GET /internal/uploads/{path},
        POST /internal/attempts/{attempt}/blocks, GET /internal/attempts/{attempt}/blocks,
        GET /internal/attempts/{attempt}/state, GET /internal/users/{name},
        POST /internal/objects/{path}""",
}
RULE_OF = {route.strip(): rule for rule, routes in RULES.items() for route in routes.split(",")}


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    """An administrator may do anything to it."""
    with Cluster(tmp_path_factory.mktemp("bare")) as cluster:
        yield cluster.start(workers=1)


def test_the_table_has_every_route():
    declared = {f"{r.method} {re.sub(':[^}]*', '', r.path)}" for r in server.ROUTES}
    declared |= {" ".join(operation) for operation in webhdfs._OPERATIONS}

    assert declared == {route for route in RULE_OF if "/solr/" not in route}


def call(cluster, route, token):
    method, path = route.split()
    path = path if "/" in path else f"/webhdfs/v1/x/y?op={path}"
    path = path.replace("{path}", "x/y").replace("{kind}", "table")
    headers = {protocol.VERSION_HEADER: str(protocol.VERSION)}
    answer = cluster.http(method, re.sub(r"\{\w+\}", "x", path), b"", headers, token)
    assert answer.status != 401
    is_hadoops = "/webhdfs" in path  # It answers 403 for most errors.
    return answer.status == 403 and (not is_hadoops or b"AccessControlException" in answer.body)


@pytest.mark.parametrize("role", ROLES[:-1])
def test_a_role_allows_what_it_should_and_no_more(bare, role):
    token = bare.client.create_token(f"all-{role}", role)

    refused = {route for route in RULE_OF if call(bare, route, token)}

    assert refused == {
        r for r, (least, _) in RULE_OF.items() if least not in ROLES[: ROLES.index(role) + 1]
    }


@pytest.mark.parametrize("role", ROLES[:3])
def test_other_paths_are_refused(bare, role):
    elsewhere = ["/x/yz", "/y", "table://y", "topic://xx", "index://X"]
    token = bare.client.create_token(f"other-{role}", role, paths=elsewhere)

    allowed = {route for route in RULE_OF if not call(bare, route, token)}

    within = ROLES[: ROLES.index(role) + 1]
    assert allowed == {r for r, (least, is_open) in RULE_OF.items() if least in within and is_open}


def test_every_change_is_in_the_audit_log(bare):
    token = bare.client.create_token("ann", "admin")
    job = bare.client.execute(["false"], max_attempts=1)
    deeds = [
        ("PUT", "/v1/files/a", b"1", "put_file /a"),
        ("POST", "/v1/rename/a", {"to": "/b"}, "rename /a /b"),
        ("PUT", "/webhdfs/v1/b?op=SETTIMES&accesstime=1", b"", "webhdfs_settimes /b"),
        ("DELETE", "/v1/files/b", None, "delete_file /b"),
        ("DELETE", "/v1/trash", None, "empty_trash"),
        ("PUT", "/v1/tables/t", {}, "create_table table://t"),
        ("PUT", "/v1/tables/t/rows/k", {"n": 1}, "write table://t"),
        ("POST", f"/v1/jobs/{job.id}/cancel", None, f"cancel {job.id}"),
        ("POST", "/v1/workers/w1/drain", {"draining": False}, "drain w1 in service"),
        ("POST", "/v1/tokens", {"name": "bo", "role": "read"}, "create_token bo read"),
        ("DELETE", "/v1/tokens/bo", None, "revoke_token bo"),
        ("GET", "/v1/backup", None, "backup"),
    ]

    for number, (method, path, body, _) in enumerate(deeds):
        tries = 2 if method == "PUT" else 1
        for _ in range(tries):
            assert (
                bare.http(method, path, body, {"Idempotency-Key": str(number)}, token).status < 300
            )
    assert bare.http("DELETE", "/v1/files/missing", token=token).status == 404
    ran = bare.http("POST", "/v1/jobs", {"command": ["echo", "a\nb"]}, token=token).json["id"]

    found = [" ".join([e.action, *e.targets]) for e in bare.client.audit(user="ann")[::-1]]
    assert found == [*(deed[-1] for deed in deeds), f"submit {ran} echo 'a\nb'"]
    assert len(bare.cli("admin", "audit", "--user", "ann").stdout.splitlines()) == len(found) + 1
