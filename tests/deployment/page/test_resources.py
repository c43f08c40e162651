"""The pages of tables, topics and indexes."""

import json

from playwright.sync_api import expect

from support.browsers import MARKUP, PHONE, cut_off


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
    page.set_viewport_size(PHONE)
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
    assert cut_off(page) == []
    look_up("..")
    expect(found).to_have_text(["dots", "1"])
    look_up("nobody")
    expect(page.get_by_text("has no row 'nobody'")).to_be_visible()
    page.get_by_role("button", name="Scan").click()
    page.get_by_role("link", name=str((1 << 70) + 1)).click()
    expect(found).to_have_text(["big", "1"])


def test_a_topic_shows_its_partitions_and_its_records_as_text(page, cluster, topic):
    topic.append([*range(59), MARKUP], key=(1 << 70) + 1)
    page.set_viewport_size(PHONE)
    page.get_by_role("link", name="Topics").click()
    page.get_by_role("link", name=topic.name).click()
    page.get_by_role("link", name="0", exact=True).first.click()

    found = page.locator("#records tbody tr")
    expect(found).to_have_count(50)
    expect(found.last.locator("td")).to_have_text(["59", str((1 << 70) + 1), json.dumps(MARKUP)])
    assert page.locator("img").count() == 0
    assert cut_off(page) == []


def test_a_search_has_highlights_facets_and_pages(page, cluster, new_index):
    index = new_index(fields={"text": "text:en", "shelf": "keyword"})
    index.add({n: {"text": f"{MARKUP} ships", "shelf": MARKUP if n else "a"} for n in range(13)})
    index.refresh()
    page.set_viewport_size(PHONE)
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
    assert cut_off(page) == []
    page.get_by_label("Query").fill("nothing:here")
    page.get_by_role("button", name="Search").click()
    expect(page.get_by_text("there is no field 'nothing'")).to_be_visible()
