"""What the page says while something is wrong."""

import re

from playwright.sync_api import expect

from support.browsers import PHONE, cut_off
from support.etcd import Etcd
from support.jobs import gated, prose
from support.standbys import StandbyCluster


def check(page, topic):
    return page.locator(".check", has=page.locator("> span", has_text=topic))


def test_lost_and_failed_attempts_say_why_and_where_they_ran_again(sign_in, own, gate):
    own.start(workers=2).client.write("/in", prose(10))
    job = own.client.submit(gated(gate, ["map"]), "/in", "/out")
    gate.next().release("fail")
    lost = gate.next()
    own.kill(lost.worker)
    again = gate.next()
    page = sign_in(own.url)
    page.goto(f"{own.url}/#/jobs/{job.id}")

    expect(page.get_by_text("1 failed, 1 lost")).to_be_visible()
    rows = page.locator("#setbacks tbody tr")
    why = f"lost on {lost.worker}worker {lost.worker} went awayrunning on {again.worker}"
    expect(rows).to_contain_text([why, "RuntimeError: told to fail"])
    page.locator("#setbacks summary").click()
    again.release()
    expect(rows.first).to_contain_text(f"succeeded on {again.worker}")
    expect(page.locator("#setbacks pre")).to_be_visible()
    page.set_viewport_size(PHONE)
    assert cut_off(page) == []


def test_a_frozen_coordinator_is_noticed_and_so_is_its_return(sign_in, own):
    page = sign_in(own.start(workers=0).url)
    expect(check(page, "Workers")).to_contain_text("No worker is in service. Start one with")
    own.freeze("coordinator")

    notice = page.locator("#trouble")
    expect(notice).to_contain_text(re.compile(r"not answering. These figures are \d+ s old"))
    page.evaluate(
        """() => {
            const [wait, pauses] = [setTimeout, (window.pauses = [])];
            window.setTimeout = (then, ms) => (pauses.push(ms), wait(then, ms));
        }"""
    )
    own.thaw("coordinator")
    expect(notice).to_be_hidden()
    assert page.evaluate("pauses[0]") < 10_000  # Far less than eight times the stall.
    own.kill("coordinator")
    expect(notice).to_contain_text("cannot be reached")


def test_lost_copies_show_on_the_file_and_on_the_first_screen(sign_in, own, tmp_path):
    client = own.start("--worker-timeout", 3, workers=2).client
    (folder := tmp_path / "small").mkdir()
    for number in range(30):
        (folder / f"{number:04}").write_text("x")
    client.upload(folder, "/small")
    client.write("/blocks", b"x" * 1024 * 101, block_size=1024, replication=2)
    client.create_table("rows").put("k", {"n": 1})
    page = sign_in(own.url)
    expect(page.get_by_text("Nothing is wrong")).to_be_visible()
    page.goto(f"{own.url}/#/files/blocks")
    page.get_by_role("link", name="Next page").click()
    expect(page.get_by_text("101–101 of 101")).to_be_visible()

    for copies, worker in (2, "w1"), (1, "w2"):
        expect(page.locator("#about")).to_contain_text(f"{copies} of 2 copies")
        own.kill(worker)
    expect(page.locator("#about")).to_contain_text("0 of 2 copies")
    expect(page.get_by_text("No preview: cannot read /blocks")).to_be_visible()

    page.get_by_role("link", name="Cluster").click()
    expect(check(page, "Workers")).to_contain_text("Dead: w1, w2. Start each again.")
    expect(check(page, "Copies")).to_contain_text("Bring back the workers")
    expect(check(page, "Shards")).to_contain_text("table://rows")
    expect(page.get_by_text(re.compile("1–20 of 3[12]"))).to_be_visible()
    page.get_by_role("link", name="Last page").click()
    expect(page.get_by_role("link", name="/small/0029")).to_be_visible()
    page.set_viewport_size(PHONE)
    assert cut_off(page) == []


def test_standbys_are_listed_and_missed(sign_in, tmp_path):
    with Etcd(tmp_path / "etcd", 1) as etcd, StandbyCluster(tmp_path / "cluster", etcd) as group:
        group.start_coordinator(names=("c1", "c2"))
        active = group.until_level("c1", "c2")
        [standby] = group.standbys()
        page = sign_in(group.urls[active])

        expect(check(page, "Standbys")).to_contain_text("1 could take over")
        expect(page.get_by_role("row", name=f"{group.urls[standby]} standby yes")).to_be_visible()
        group.processes[standby].terminate()
        expect(check(page, "Standbys")).to_contain_text("start another coordinator")
