"""The status page in real Chromium."""

import gzip
import http.server
import json
import shutil
import threading

import pytest
from playwright.sync_api import expect, sync_playwright

import asyncmr
from support.cluster import TOKEN
from support.continuous import Totals, feed, time_of
from support.jobs import gated, prose

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="it needs Chromium")
MARKUP = "<img src=x onerror=\"document.title='ran'\">"
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--no-proxy-server"])


@pytest.fixture
def page(browser, cluster):
    """Signed in. It may load nothing from elsewhere, and raise nothing."""
    with browser.new_context() as context:
        page, problems = context.new_page(), []
        page.on("pageerror", problems.append)
        page.on("request", lambda r: "//127.0.0.1:" in r.url or problems.append(r.url))
        page.goto(f"{cluster.url}/?token={TOKEN}")
        yield page
        assert problems == []


def test_signing_in_takes_the_token_and_keeps_it_out_of_the_address(page, cluster):
    assert TOKEN not in page.url + str(page.context.cookies())
    page.context.clear_cookies()
    page.reload()
    for token, shown in ("wrong", "not this cluster's token"), (TOKEN, "3 of 3"):
        page.get_by_label("Token").fill(token)
        page.get_by_role("button").click()
        expect(page.get_by_text(shown).first).to_be_visible()


def test_a_job_updates_live_and_can_be_cancelled(page, client, home, gate):
    client.write(f"{home}/in", prose(10))
    job = client.submit(gated(gate), home, name=f"live {home}")
    page.get_by_role("link", name=f"live {home}").click()
    gate.next().release()
    expect(page.get_by_role("row", name="map 100% 1 / 1")).to_be_visible()
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Cancel").click()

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
        expect(page.locator("pre").last).to_contain_text(MARKUP)
        assert page.locator("img").count() == 0


def test_files_are_browsed_and_previewed_but_never_rendered(page, cluster, client, home):
    client.write(f"{home}/a #?%.html", MARKUP, replication=3)
    client.write(f"{home}/b.gz", gzip.compress(b"unpacked") + gzip.compress(b" twice"))
    page.get_by_role("link", name="Files").click()
    page.get_by_role("link", name=home[1:]).click()
    page.get_by_role("link", name="a #?%.html").click()

    expect(page.locator("pre")).to_have_text(MARKUP)
    expect(page.get_by_text("w1, w2, w3")).to_be_visible()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    assert download.value.path().read_text() == MARKUP
    page.goto(f"{cluster.url}/#/files{home}/b.gz")
    expect(page.locator("pre")).to_contain_text("unpacked")


def test_a_table_shows_its_regions_and_pages_of_rows(page, new_table):
    table = new_table(splits=[(1 << 60) + 1], versions=3)
    table.put_many((n, {"n": n}) for n in range(60))
    page.get_by_role("link", name="Tables").click()
    page.get_by_role("link", name=table.name).click()

    worker = table.info().regions[1].worker
    expect(page.get_by_role("row", name=f"{(1 << 60) + 1} last {worker}")).to_be_visible()
    page.get_by_role("link", name="Next page").click()
    expect(page.get_by_role("row", name='{"n": 59}')).to_be_visible()
    expect(page.get_by_role("link", name="Next page")).to_have_count(0)
    page.get_by_label("Keys are").select_option("json")
    page.get_by_label("Start").fill("7")
    page.get_by_label("Stop").fill("9")
    page.get_by_role("button", name="Scan").click()
    expect(page.locator("#rows tbody tr")).to_have_text(['7{"n": 7}', '8{"n": 8}'])


def test_a_row_is_shown_exactly_and_as_text(page, cluster, table):
    cells = {MARKUP: MARKUP, "2": (1 << 64) + 1, "1": 1.0, 'a\\":,}': [b"\0", {"__proto__": []}]}
    table.put_many({MARKUP: cells, "..": {"dots": 1}, (1 << 70) + 1: {"big": 1}})
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(f"{cluster.url}/#/tables/{table.name}")

    def look_up(key):
        page.get_by_label("Key", exact=True).fill(key)
        page.get_by_label("Key", exact=True).press("Enter")

    found = page.locator("#rows td")
    expect(found).to_have_count(6)
    look_up(MARKUP)
    values = (
        json.dumps(MARKUP),
        str((1 << 64) + 1),
        "1.0",
        '[{"$bytes": "AA=="}, {"__proto__": []}]',
    )
    expect(found).to_have_text([text for pair in zip(cells, values, strict=True) for text in pair])
    assert page.locator("img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    look_up("..")
    expect(found).to_have_text(["dots", "1"])
    look_up("nobody")
    expect(page.get_by_text("has no row 'nobody'")).to_be_visible()
    page.get_by_role("button", name="Scan").click()
    page.get_by_role("link", name=str((1 << 70) + 1)).click()
    expect(found).to_have_text(["big", "1"])


def test_a_topic_shows_its_partitions_and_its_records_as_text(page, cluster, topic):
    topic.append([*range(59), MARKUP], key=(1 << 70) + 1)
    page.set_viewport_size({"width": 360, "height": 700})
    page.get_by_role("link", name="Topics").click()
    page.get_by_role("link", name=topic.name).click()
    page.get_by_role("link", name="0", exact=True).first.click()

    found = page.locator("#records tbody tr")
    expect(found).to_have_count(50)
    expect(found.last.locator("td")).to_have_text(["59", str((1 << 70) + 1), json.dumps(MARKUP)])
    assert page.locator("img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_continuous_job_shows_its_figures_and_their_charts(page, cluster, client, topic, name):
    continuous = asyncmr.Continuous(Totals, name=name, time=time_of, window=10)
    job = client.submit(continuous, f"topic://{topic.name}", f"table://{name}")
    feed(job, topic, ["a", 1_700_000_000, 1])
    feed(job, topic, ["a", 0, 1])
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(f"{cluster.url}/#/jobs/{job.id}")

    expect(page.locator(".tile", has_text="Late records").locator("b")).to_have_text("1")
    expect(page.locator(".tile", has_text="Watermark")).to_contain_text("2023-11-1")
    expect(page.get_by_text("held by partition 0")).to_be_visible()
    expect(page.get_by_role("img", name="Lag over time")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    job.cancel()


def test_another_origin_on_the_same_host_cannot_use_the_cookie(page, cluster, client, home, gate):
    client.write(f"{home}/in", "x")
    job = client.submit(gated(gate), home)
    other = http.server.HTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler)
    threading.Thread(target=other.serve_forever, daemon=True).start()
    page.goto(f"http://127.0.0.1:{other.server_port}")
    post = """([url, body, mode]) => fetch(url, {
        method: "POST", body, mode, credentials: "include", headers: {"Asyncmr-Page": "1"}
    }).catch(() => null)"""
    for mode in "no-cors", "cors":
        page.evaluate(post, [f"{cluster.url}/v1/jobs/{job.id}/cancel", "", mode])
        page.evaluate(post, [f"{cluster.url}/v1/jobs", '{"command": ["true"]}', mode])
    other.shutdown()

    assert (client.jobs()[0].id, job.status().has_ended) == (job.id, False)


def test_ten_thousand_tasks_make_a_small_page_that_fits_a_phone(page, cluster, client, home):
    client.write(f"{home}/in", "\n" * 10_000)
    job = client.run("wordcount", home, split_size=1, reducers=1).status
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(f"{cluster.url}/#/jobs/{job.id}")

    expect(page.get_by_text("10,000 / 10,000")).to_be_visible()
    assert page.locator("*").count() < 1000
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_search_has_highlights_facets_and_pages(page, cluster, new_index):
    index = new_index(fields={"text": "text:en", "shelf": "keyword"})
    index.add({n: {"text": f"{MARKUP} ships", "shelf": MARKUP if n else "a"} for n in range(13)})
    index.refresh()
    page.set_viewport_size({"width": 360, "height": 700})
    page.get_by_role("link", name="Indexes").click()
    page.get_by_role("link", name=index.name).click()
    page.get_by_label("Query").fill("ship")
    page.get_by_role("button", name="Search").click()

    expect(page.locator(".hit mark")).to_have_text(["ships"] * 10)
    expect(page.locator(".hit p").first).to_have_text(f"{MARKUP} ships")
    page.get_by_role("link", name=MARKUP).click()
    expect(page.get_by_text("12 hits")).to_be_visible()
    page.get_by_role("link", name="Next page").click()
    expect(page.locator(".hit")).to_have_count(2)
    assert page.locator("img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.get_by_label("Query").fill("nothing:here")
    page.get_by_role("button", name="Search").click()
    expect(page.get_by_text("there is no field 'nothing'")).to_be_visible()
