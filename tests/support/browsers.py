"""The system's own Chromium and Firefox, kept from calling home, and checks of what they show."""

import os
import shutil

PROGRAMS = {"chromium": ("chromium", "chromium-browser"), "firefox": ("firefox-esr", "firefox")}
PHONE = {"width": 360, "height": 700}
MARKUP = "<img src=x onerror=\"document.title='ran'\">"
_CHROMIUM_FLAGS = [
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
_FIREFOX_PREFERENCES = {
    "app.normandy.enabled": False,
    "app.update.disabledForTesting": True,
    "browser.region.network.url": "",
    "browser.safebrowsing.downloads.enabled": False,
    "datareporting.healthreport.uploadEnabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "dom.push.connection.enabled": False,
    "extensions.update.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    "toolkit.telemetry.enabled": False,
}
_CUT_OFF = """() => [...document.querySelectorAll("body *")].filter((node) => {
    const isDropped = node.matches("main td:not(:empty)") && !node.closest("[hidden]")
        && !node.checkVisibility();
    const isClipped = getComputedStyle(node).overflowX !== "visible" && !node.matches("input")
        && node.scrollWidth > node.clientWidth + 1;
    return isDropped || isClipped || node.getBoundingClientRect().right > innerWidth + 1;
}).map((node) => node.outerHTML.slice(0, 100))"""


def find(name):
    return next(filter(None, map(shutil.which, PROGRAMS[name])), None)


def launch(playwright, name):
    if name == "chromium":
        return playwright.chromium.launch(executable_path=find(name), args=_CHROMIUM_FLAGS)
    return playwright.firefox.launch(
        channel="moz-firefox",  # A stock Firefox, driven by WebDriver BiDi.
        executable_path=find(name),
        firefox_user_prefs=_FIREFOX_PREFERENCES,
        # Without this, a release ignores `services.settings.server`.
        env=os.environ | {"MOZ_REMOTE_SETTINGS_DEVTOOLS": "1"},
    )


def cut_off(page):
    """The elements that are hidden, clipped or past the edge at the page's present width."""
    return page.evaluate(_CUT_OFF)
