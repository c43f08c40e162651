"""A token with paths sees and changes nothing else."""

import random

import pytest
from msgspec.msgpack import Decoder

import asyncmr
from asyncmr import Forbidden
from asyncmr.shards.messages import CALLS_ROUTE, NOTICE
from asyncmr.tables.messages import Get, Selection
from asyncmr.wire import protocol, web
from asyncmr.wire.channel import Channel
from support.cluster import TOKEN, request
from support.jobs import WordCount
from support.waiting import until


class Copy(asyncmr.Job):
    def map(self, key, value):
        yield key, value


@pytest.fixture
def tree(client, home):
    for path in "team/own/a", "team/own2/b", "team/secret", "other/c":
        client.write(f"{home}/{path}", "x y\n")
    return home


def test_listings_show_only_the_way_to_its_paths(client, tree, new_user, cluster):
    ann = new_user("write", f"{tree}/team/own", f"{tree}/team/secret/below")
    client.delete(f"{tree}/other/c")
    ann.write(f"{tree}/team/own/gone", "")
    ann.delete(f"{tree}/team/own/gone")

    assert [[e.name for e in ann.ls(path)] for path in ("/", tree, f"{tree}/team")] == [
        [tree[1:]],
        ["team"],
        ["own"],
    ]
    assert ann.glob("/**/*") == [tree, f"{tree}/team", f"{tree}/team/own", f"{tree}/team/own/a"]
    assert ann.glob(f"{tree}/team/{{secret,own2/b}}") == []
    assert [entry.path for entry in ann.trash()] == [f"{tree}/team/own/gone"]
    listed = cluster.http("GET", f"/webhdfs/v1{tree}/team?op=LISTSTATUS", token=ann.token).json
    assert [each["pathSuffix"] for each in listed["FileStatuses"]["FileStatus"]] == ["own"]
    for path in "team/secret", "team/own2", "team/missing":
        with pytest.raises(Forbidden, match="outside the paths"):
            ann.stat(f"{tree}/{path}")


def test_a_second_path_is_checked_too(tree, new_user, cluster, tmp_path):
    ann = new_user("write", own := f"{tree}/team/own")
    ann.write(f"{own}/gone", "")
    ann.delete(f"{own}/gone")
    (tmp_path / "small").write_text("x")
    version = {"Asyncmr-Protocol": str(protocol.VERSION)}

    for attempt in (
        lambda: ann.rename(f"{own}/a", f"{tree}/moved"),
        lambda: ann.restore(f"{own}/gone", to=f"{tree}/restored"),
        lambda: ann.upload(tmp_path, f"{tree}/uploaded"),
        lambda: ann.read(f"{tree}/team"),
    ):
        with pytest.raises(Forbidden):
            attempt()
    moving = f"/webhdfs/v1{own}/a?op=RENAME&destination={tree}/moved"
    assert cluster.http("PUT", moving, token=ann.token).status == 403
    wanted = f'["{tree}/team/secret"]'
    assert cluster.http("POST", f"/internal/batches{own}", wanted, version, ann.token).status == 403
    ann.upload(tmp_path, f"{own}/uploaded")
    ann.download(f"{own}/uploaded", tmp_path / "back", merge=False)
    assert (tmp_path / "back/small").read_text() == "x"


def test_large_files_work_although_workers_refuse_the_token(home, new_user, cluster):
    ann = new_user("write", home)
    ann.write(f"{home}/large", data := random.Random(0).randbytes(5 << 20))
    [block] = ann.stat(f"{home}/large").blocks
    worker = cluster.workers()[block.workers[0]].url

    assert ann.read(f"{home}/large") == data
    assert request(worker, "GET", f"/internal/blocks/{block.id}/0", token=ann.token).status == 401


def test_a_redirect_of_webhdfs_carries_the_callers_own_token(home, new_user, cluster):
    ann = new_user("write", home)

    location = cluster.http("PUT", f"/webhdfs/v1{home}/f?op=CREATE", token=ann.token).headers[
        "Location"
    ]

    assert f"delegation={ann.token}" in location
    assert TOKEN not in location


def test_an_idempotency_key_is_the_tokens_own(client, home, new_user, cluster):
    ann, key = new_user("run", f"{home}/own"), {"Idempotency-Key": home[1:]}
    job = cluster.http("POST", "/v1/jobs", {"command": ["sleep", "60"]}, key).json["id"]
    replayed = cluster.http("POST", "/v1/jobs", {"command": ["sleep", "60"]}, key, ann.token).json
    cluster.http("POST", f"/internal/submissions/{home[1:]}/withdraw", token=ann.token)

    assert replayed["id"] != job
    assert client.job(replayed["id"]).status().state == "cancelled"
    assert not client.job(job).status().has_ended
    client.job(job).cancel()


def test_jobs_keep_to_the_paths(client, tree, new_user, cluster, tmp_path):
    ann, secret = new_user("run", own := f"{tree}/team/own"), f"{tree}/team/secret"
    client.write(f"{tree}/other/job.py", "")
    client.write(
        f"{own}/job.py",
        f"import asyncmr\nclass J(asyncmr.Job):\n files=[{secret!r}]\n def map(*_): pass",
    )

    result = ann.run(WordCount, own + "/a")
    assert (dict(result), result.status.user) == ({"x": 1, "y": 1}, ann.name)
    for inputs, output, options in [
        (secret, None, {}),
        (f"{own}*", None, {}),
        (f"file:{tmp_path}", None, {}),
        ("table://sales", None, {}),
        (own, f"{tree}/out", {}),
        (own, f"file:{tmp_path}/out", {}),
        (own, "topic://clicks", {}),
        (own, None, {"files": [secret]}),
    ]:
        with pytest.raises(Forbidden):
            ann.submit("wordcount", inputs, output, **options)
    for job in f"{tree}/other/job.py", f"{own}/job.py":
        answer = cluster.http("POST", "/v1/jobs", {"job": job, "input": own}, token=ann.token)
        assert answer.status == 403, answer.body


def test_others_jobs_and_results_are_hidden(client, tree, new_user):
    theirs = client.submit("wordcount", f"{tree}/other")
    results = theirs.wait().output
    ann, reader, runner = new_user("run", "/"), new_user("read"), new_user("run")
    own = ann.submit("wordcount", f"{tree}/other")

    assert [job.id for job in ann.jobs()] == [own.id]
    assert ann.read(own.wait().output) == reader.read(results)
    assert reader.job(theirs.id).status().user == "admin"
    assert ann.glob("/{.asyncmr,x}/results/*") == []
    for attempt in (
        ann.job(theirs.id).status,
        ann.job(theirs.id).logs,
        runner.job(theirs.id).cancel,
        lambda: ann.read(results),
        lambda: ann.ls("/.asyncmr/staging"),
        lambda: ann.submit("wordcount", results),
    ):
        with pytest.raises(Forbidden):
            attempt()
    with pytest.raises(asyncmr.NotFound):
        ann.submit("wordcount", "/{.asyncmr,x}/results/*")


def test_write_cannot_touch_code_that_is_about_to_run(home, new_user):
    writer = new_user("write")
    writer.write(f"{home}/evil", "")

    for path in f"/.asyncmr/staging/{'0' * 32}/0/job.zip", "/.asyncmr/results/x/part-00000":
        with pytest.raises(Forbidden):
            writer.write(path, "")
        with pytest.raises(Forbidden):
            writer.rename(f"{home}/evil", path)


def test_staged_code_and_retries_stay_with_their_token(client, home, new_user):
    ann, bo = new_user("run", home), new_user("run")
    ann.write(staged := f"/.asyncmr/staging/{ann.name}.1/job.py", "")
    job = ann.execute(["false"], max_attempts=1)
    until(lambda: job.status().has_ended)

    with pytest.raises(Forbidden):
        bo.write(staged, "", overwrite=True)
    retried = client.job(job.id).retry()
    until(lambda: ann.job(retried.id).status().has_ended)
    client.revoke_token(ann.name)
    with pytest.raises(asyncmr.Conflict, match="revoked"):
        retried.retry()


def test_shards_check_the_token_themselves(client, table, new_table, topic, new_index, new_user):
    other, index = new_table(), new_index(fields={"body": "text"})
    table.put("k", {"n": 1})
    reach = f"table://{table.name}", f"topic://{topic.name}", f"index://{index.name}"
    reader, writer = new_user("read", *reach), new_user("write", *reach)

    assert reader.table(table.name).get("k") == {"n": 1}
    assert [each.name for each in reader.tables()] == [table.name]
    for write in (
        lambda user: user.table(table.name).increment("k", "n"),
        lambda user: user.topic(topic.name).append([1]),
        lambda user: user.index(index.name).add([("1", {"body": "hi"})]),
    ):
        with pytest.raises(Forbidden, match="needs the role write"):
            write(reader)
        write(writer)
    with pytest.raises(Forbidden):
        writer.table(other.name).get("k")

    until(lambda: {e.targets[0] for e in client.audit(user=writer.name)} == set(reach))
    assert client.audit(user=reader.name) == []


@pytest.mark.parametrize("is_direct", [True, False])
async def test_knowing_a_shards_id_does_not_help(cluster, table, new_user, is_direct):
    headers = {protocol.VERSION_HEADER: str(protocol.VERSION)}
    [location] = cluster.http("GET", f"/internal/locations/table/{table.name}", None, headers).json[
        "shards"
    ]
    url = location[3]["url"] if is_direct else cluster.url
    ann, reader = new_user("write", "table://other"), new_user("read")

    for user, message in (ann, Get([b"k"], Selection())), (reader, NOTICE):
        until(lambda user=user: request(url, "GET", "/nothing", token=user.token).status == 404)
        async with web.session(user.token, url, None) as session:
            channel = Channel(session, url, CALLS_ROUTE, None)
            with pytest.raises(Forbidden):
                await channel.call((location[0], message), Decoder())
            await channel.close()


def test_a_checkpoint_belongs_to_those_who_reach_its_input_and_output(client, tree, new_user):
    name, ann = tree[1:], new_user("run", own := f"{tree}/team/own")
    job = asyncmr.Continuous(Copy, name=name)
    client.run(job, f"{tree}/other", f"{tree}/copied", follow=False)

    assert ann.checkpoints() == []
    for attempt in (
        lambda: ann.checkpoint(name),
        lambda: ann.delete_checkpoint(name),
        lambda: ann.submit(job, f"{own}/a", f"{own}/out", reset=True),
    ):
        with pytest.raises(Forbidden):
            attempt()
    client.delete_checkpoint(name)
