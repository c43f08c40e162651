"""The list of jobs, and a job's own page."""

import re

import pytest
from playwright.sync_api import expect

import asyncmr
from support.browsers import MARKUP, PHONE, cut_off
from support.cluster import TOKEN
from support.continuous import Totals, feed, time_of
from support.gates import wait_at
from support.jobs import gated, prose
from support.waiting import until


def test_a_job_updates_live_and_cancelling_says_what_happened(
    page, sign_in, cluster, client, home, gate
):
    client.write(f"{home}/in", prose(10))
    job = client.submit(gated(gate), home, name=f"live {home}")
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("link", name=f"live {home}").click()
    gate.next().release()
    expect(page.get_by_role("row", name="map 100% 1 / 1")).to_be_visible()

    reader = client.create_token(home[1:], "read")
    for token, shown in (
        (reader, "not cancelled: this needs the role run"),
        (TOKEN, "was cancelled"),
    ):
        sign_in(cluster.url, token).get_by_role("link", name=f"live {home}").click()
        page.get_by_role("button", name="Cancel").click()
        expect(page.get_by_role("status")).to_contain_text(shown)
    expect(page.get_by_text("cancelled", exact=True)).to_be_visible()
    assert job.status().state == "cancelled"


def test_names_keys_logs_and_errors_stay_text(page, cluster, client, home):
    class Marked(asyncmr.Job):
        name, reducers, max_attempts = MARKUP, 2, 1

        def map(self, offset, line):
            print(line)
            self.increment(line, line)
            yield line, 1 / offset if self.params["fails"] else 1

        params = {"fails": False}

    client.write(f"{home}/in", f"{MARKUP}\n" * 2)
    for fails, shown in (False, "Heaviest keys"), (True, "ZeroDivisionError"):
        job = client.submit(Marked, home, params={"fails": fails})
        page.goto(f"{cluster.url}/#/jobs/{job.id}")
        expect(page.get_by_text(shown).first).to_be_visible()
        expect(page.locator("#log")).to_contain_text(MARKUP)
        assert page.locator("img").count() == 0


def test_a_heavy_partition_names_its_stage(page, cluster, client, home):
    client.write(f"{home}/in", "a b")
    status = client.run("wordcount", home, reducers=1).status

    page.goto(f"{cluster.url}/#/jobs/{status.id}")

    row = page.locator("table", has_text="Reducer").locator("tbody tr")
    expect(row.locator("small")).to_have_text(status.stages[-1].name)


def test_jobs_are_searched_and_the_address_keeps_the_search(page, cluster, client, home):
    user = home[1:]
    with asyncmr.Client(cluster.url, client.create_token(user, "run")) as theirs:
        failed = theirs.execute(["false"], name=f"Beta & {user}", max_attempts=1)
        until(lambda: failed.status().has_ended)
    (good := client.execute(["true"], name=f"alpha {user}")).wait()
    ids = page.locator("td[data-heading=Id]")
    page.get_by_role("link", name="Jobs", exact=True).click()

    for search, jobs in (user, [good, failed]), (good.id, [good]), (f"beta & {user}", [failed]):
        page.get_by_label("Search").fill(search)
        expect(ids).to_have_text([job.id for job in jobs])
    page.get_by_label("State").select_option("succeeded")
    expect(page.get_by_text("No job matches.")).to_be_visible()
    page.get_by_label("State").select_option("failed")
    page.get_by_label("User").fill(user)
    page.reload()
    expect(page.get_by_label("Search")).to_have_value(f"beta & {user}")
    expect(page.get_by_label("State")).to_have_value("failed")
    expect(ids).to_have_text([failed.id])
    page.set_viewport_size(PHONE)
    assert cut_off(page) == []


@pytest.fixture(scope="session")
def large_job(cluster):
    cluster.client.write("/many-tasks", "\n" * 1000, overwrite=True)
    return cluster.client.run("wordcount", "/many-tasks", split_size=1, reducers=1).status


def test_a_thousand_tasks_are_paged_in_a_small_page_that_fits_a_phone(page, cluster, large_job):
    page.set_viewport_size(PHONE)
    page.goto(f"{cluster.url}/#/jobs/{large_job.id}")
    tasks = page.locator("#tasks")

    expect(page.get_by_text("1,000 / 1,000")).to_be_visible()
    page.get_by_role("link", name="map", exact=True).click()
    expect(tasks).to_contain_text("1–25 of 1,000")
    page.get_by_label("Order").select_option("number")
    expect(tasks.locator("td").first).to_have_text("map 0")
    tasks.get_by_role("link", name="Last page").click()
    expect(tasks.locator("td").first).to_have_text("map 975")
    assert page.locator("*").count() < 1000
    assert cut_off(page) == []
    page.get_by_label("At least").fill("3600")
    expect(tasks).to_contain_text("No task matches.")


def test_a_loop_shows_every_round(page, cluster, client, home):
    class Again(asyncmr.Job):
        def map(self, key, value):
            yield key, value

    client.write(f"{home}/in", "x")
    job = client.run(asyncmr.Loop(Again, rounds=30), home).status
    page.goto(f"{cluster.url}/#/jobs/{job.id}")

    rounds = [f"Again map, round {number}" for number in range(1, 31)]
    expect(page.locator("td[data-heading=Stage]")).to_have_text(
        ["plan", "input map", *rounds, "output map"]
    )


def test_a_running_tasks_log_shows_its_end_and_follows(page, cluster, client, home, gate):
    port = gate.port

    class Talks(asyncmr.Job):
        def map(self, offset, line):
            print("\n".join(f"line {number}" for number in range(50_000)))
            while word := wait_at(port, self):
                print(word)
            yield line, 1

    client.write(f"{home}/in", "x")
    job = client.submit(Talks, home)
    held, log = gate.next(), page.locator("#log")
    page.goto(f"{cluster.url}/#/jobs/{job.id}?state=running")
    page.get_by_role("link", name=f"Log on {held.worker}").click()

    expect(page.get_by_text("Log of map 0")).to_be_visible()
    expect(log).to_contain_text(re.compile(r"without its first [\d,]+ bytes.*line 49999\s*$", re.S))
    held.release("news")
    expect(log).to_contain_text("news")
    assert log.evaluate("(log) => log.scrollHeight - log.scrollTop - log.clientHeight") < 4
    log.evaluate("(log) => log.scrollTo(0, 0)")
    expect(page.get_by_text("Paused.")).to_be_visible()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    lines = download.value.path().read_text().splitlines()
    assert lines[1:] == [*(f"line {number}" for number in range(50_000)), "news"]


def test_a_hot_key_is_whole_and_labelled_and_a_counter_exact(page, cluster, client, home):
    class Hot(asyncmr.Job):
        reduce = asyncmr.aggregate.sum

        def map(self, offset, line):
            self.increment("own", "large", (1 << 53) + 1)
            yield line, 1

    client.write(f"{home}/in", key := "k" * 1000 + "end")
    job = client.run(Hot, home).status
    page.set_viewport_size(PHONE)
    page.goto(f"{cluster.url}/#/jobs/{job.id}")

    expect(page.locator("td[data-heading=Key] code")).to_have_text(repr(key))
    expect(page.locator("td[data-heading=Key] small")).to_have_text("reduce")
    expect(page.locator("td[data-heading=Values]")).to_contain_text("after the combiner")
    expect(page.get_by_text("9,007,199,254,740,993")).to_be_visible()
    assert cut_off(page) == []


def test_a_continuous_job_shows_its_figures_and_their_charts(page, cluster, client, topic, name):
    continuous = asyncmr.Continuous(Totals, name=name, time=time_of, window=10)
    job = client.submit(continuous, f"topic://{topic.name}", f"table://{name}")
    feed(job, topic, ["a", 1_700_000_000, 1])
    feed(job, topic, ["a", 0, 1])
    page.set_viewport_size(PHONE)
    page.goto(f"{cluster.url}/#/jobs/{job.id}")

    expect(page.locator(".tile", has_text="Late records").locator("b")).to_have_text("1")
    expect(page.locator(".tile", has_text="Watermark")).to_contain_text("2023-11-1")
    expect(page.get_by_text("held by partition 0")).to_be_visible()
    expect(page.get_by_role("img", name="Lag over time")).to_be_visible()
    assert cut_off(page) == []
    job.cancel()
