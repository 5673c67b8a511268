"""The system's Chromium, driven by Playwright."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.support.polling import TIMEOUT_SECONDS

CHROMIUM = shutil.which("chromium")
_OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]

expect.set_options(timeout=1000 * TIMEOUT_SECONDS)


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=_OFFLINE)
        yield browser
        browser.close()


def settle(page):
    """Wait until the editor has every result that it shows."""
    page.wait_for_selector("h1", state="attached")
    scope = "#inspector" if page.locator("#inspector[open]").count() else "main"
    expect(page.locator(f"{scope} .tile, #failed .card").first).to_be_attached()
    expect(page.locator(f"{scope} [aria-busy=true]")).to_have_count(0)


def spot(page, x, y):
    """The place on the screen of a point in the source, given as shares."""
    stage = page.locator("#stage").bounding_box()
    return stage["x"] + x * stage["width"], stage["y"] + y * stage["height"]


def drag(page, start, *points):
    page.mouse.move(*spot(page, *start))
    page.mouse.down()
    for point in points:
        page.mouse.move(*spot(page, *point), steps=3)
    page.mouse.up()
