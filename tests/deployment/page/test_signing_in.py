"""Signing in and out, and what the page's cookie allows."""

import http.server
import threading

from playwright.sync_api import expect

from support.cluster import TOKEN
from support.jobs import gated


def test_signing_in_takes_the_token_and_keeps_it_out_of_the_address(page, cluster):
    assert TOKEN not in page.url + str(page.context.cookies())
    page.context.clear_cookies()
    page.reload()
    for token, shown in ("wrong", "not this cluster's token"), (TOKEN, "3 of 3"):
        page.get_by_label("Token").fill(token)
        page.get_by_role("button").click()
        expect(page.get_by_text(shown).first).to_be_visible()


def test_another_origin_on_the_same_host_cannot_use_the_cookie(page, cluster, client, home, gate):
    client.write(f"{home}/in", "x")
    job = client.submit(gated(gate), home)
    other = http.server.HTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler)
    threading.Thread(target=other.serve_forever, daemon=True).start()
    page = page.context.new_page()  # Firefox reports each refusal as an error of the page.
    page.goto(f"http://127.0.0.1:{other.server_port}")
    post = """([url, body, mode]) => fetch(url, {
        method: "POST", body, mode, credentials: "include", headers: {"Asyncmr-Page": "1"}
    }).catch(() => null)"""
    for mode in "no-cors", "cors":
        page.evaluate(post, [f"{cluster.url}/v1/jobs/{job.id}/cancel", "", mode])
        page.evaluate(post, [f"{cluster.url}/v1/jobs", '{"command": ["true"]}', mode])
    other.shutdown()

    assert (client.jobs()[0].id, job.status().has_ended) == (job.id, False)


def test_signing_out_asks_for_the_token_again(page, cluster):
    page.get_by_role("button", name="Sign out").click()

    expect(page.get_by_label("Token")).to_be_visible()
    assert page.context.cookies() == []
