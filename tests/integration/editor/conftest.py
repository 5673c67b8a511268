"""A server, a browser and editor pages."""

import json

import pytest
from playwright.sync_api import expect

from tests.support.browser import (
    launch_chromium,
)
from tests.support.editor import TARGETS
from tests.support.polling import TIMEOUT_SECONDS
from tests.support.servers import start_server


@pytest.fixture(scope="module")
def server():
    with start_server() as running:
        yield running


@pytest.fixture(scope="module")
def browser():
    with launch_chromium() as running:
        yield running


@pytest.fixture
def open_editor(browser):
    """Opens the editor. A script error, or anything that the page's policy blocks, fails."""
    pages, errors = [], []

    def open_page(url, targets=TARGETS, **options):
        stored = [{"name": "anyratio.shapes", "value": json.dumps(targets)}]
        state = {"origins": [{"origin": url, "localStorage": stored}]}
        pages.append(
            page := browser.new_page(storage_state=state, reduced_motion="reduce", **options)
        )
        page.set_default_timeout(1000 * TIMEOUT_SECONDS)
        page.on("pageerror", errors.append)
        page.on("console", lambda m: "Content Security" in m.text and errors.append(m.text))
        page.on("dialog", lambda dialog: dialog.accept())
        page.goto(url)
        expect(page.locator("#targets :checked")).to_have_count(len(targets))
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not errors


@pytest.fixture
def page(open_editor, server):
    return open_editor(server.url)
