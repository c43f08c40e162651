"""Browsing and previewing files."""

import bz2

import pytest
from playwright.sync_api import expect

from support.browsers import MARKUP, PHONE, cut_off
from support.waiting import until


def test_files_are_browsed_and_previewed_but_never_rendered(page, cluster, client, home):
    client.write(f"{home}/a #?%.html", MARKUP, replication=3)
    client.write(f"{home}/b.CSV.BZ2", bz2.compress(b"city,n\nOslo,1\n"))
    until(lambda: len(cluster.holders(f"{home}/a #?%.html")[0]) == 3)
    page.set_viewport_size(PHONE)
    page.get_by_role("link", name="Files").click()
    page.get_by_role("link", name=home[1:]).click()
    page.get_by_role("link", name="a #?%.html").click()

    values = page.locator("#preview td[data-heading=Value]")
    expect(values).to_have_text([MARKUP])
    expect(page.get_by_text("w1, w2, w3")).to_be_visible()
    assert cut_off(page) == []
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    assert download.value.path().read_text() == MARKUP
    page.goto(f"{cluster.url}/#/files{home}/b.CSV.BZ2")
    expect(values).to_have_text(["{'city': 'Oslo', 'n': '1'}"])
    page.get_by_label("Read as").select_option("text")
    expect(values).to_have_text(["city,n", "Oslo,1"])


def test_a_missing_path_gets_a_sentence(page, cluster):
    for address, shown in (
        ("#/files/no/such", "There is no file or directory at /no/such."),
        (f"v1/files/{MARKUP}", f"/{MARKUP} does not exist."),
        ("nowhere", "There is no page at /nowhere."),
    ):
        page.goto(f"{cluster.url}/{address}")
        expect(page.locator("main p:visible")).to_have_text(shown)


@pytest.fixture(scope="session")
def crowded(cluster, tmp_path_factory):
    folder = tmp_path_factory.mktemp("crowded")
    for number in range(2500):
        (folder / f"File-{number:04}").touch()
    cluster.client.upload(folder, path := f"/{folder.name}")
    return path


def test_a_large_directory_has_pages_and_a_filter_and_keeps_its_scroll(page, cluster, crowded):
    names = page.locator("td[data-heading=Name]")
    page.goto(f"{cluster.url}/#/files{crowded}")
    for button, first in ("Last page", "File-2400"), ("Previous page", "File-2300"):
        page.get_by_role("link", name=button).last.click()
        expect(names.first).to_have_text(first)
    expect(page.get_by_text("2,301–2,400 of 2,500").first).to_be_visible()

    (far := page.get_by_role("link", name="File-2380")).scroll_into_view_if_needed()
    scrolled = page.evaluate("scrollY")
    far.click()
    expect(page.get_by_text("0 records, read as text.")).to_be_visible()
    page.evaluate("history.back()")
    expect(far).to_be_in_viewport()
    assert page.evaluate("scrollY") == scrolled > 1000

    page.get_by_label("Filter").fill("file-001")
    expect(names).to_have_text([f"File-001{digit}" for digit in range(10)])
