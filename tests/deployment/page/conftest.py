import pytest
from playwright.sync_api import expect, sync_playwright

from support import browsers
from support.cluster import TOKEN

expect.set_options(timeout=30_000)
_OWN = "http://127.0.0.1:", "data:"


@pytest.fixture(scope="session", params=browsers.PROGRAMS)
def browser(request):
    if not browsers.find(request.param):
        pytest.skip(f"it needs {request.param}")
    with sync_playwright() as playwright, browsers.launch(playwright, request.param) as launched:
        yield launched


@pytest.fixture
def sign_in(browser):
    """Opens a coordinator's page, which may load nothing from elsewhere, and raise nothing."""
    with browser.new_context() as context:
        page, problems = context.new_page(), []
        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", lambda r: r.url.startswith(_OWN) or problems.append(r.url))

        def open_page(url, token=TOKEN):
            page.goto(f"{url}/?token={token}")
            return page

        yield open_page
        assert problems == []


@pytest.fixture
def page(sign_in, cluster):
    return sign_in(cluster.url)
