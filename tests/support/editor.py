"""User actions in the editor's page."""

import io
import json
import zipfile
from pathlib import Path

from playwright.sync_api import expect

from tests.support.browser import (
    wait_until_idle,
)
from tests.support.scenes import encode_sample, make_noise

TARGETS = ["1:1", "90x160"]


def add_files(page, files):
    payloads = [{"name": k, "mimeType": "", "buffer": data} for k, data in files.items()]
    page.set_input_files("#files", payloads)
    wait_until_idle(page)


def make_png(seed=0):
    return encode_sample(make_noise((600, 300), seed), "PNG")


def get_tile(page, name, target):
    return page.locator("main").get_by_role("button", name=f"{name} as {target}")


def open_inspector(page, name, target):
    if page.locator("#inspector[open]").count():
        page.keyboard.press("Escape")
    get_tile(page, name, target).click()
    expect(page.locator("#crops button").first).to_be_visible()


def select_radio(page, name):
    page.get_by_role("radio", name=name).check()
    wait_until_idle(page)


def download_file(page, button):
    with page.expect_download() as started:
        page.locator(button).click()
    return started.value.suggested_filename, Path(started.value.path()).read_bytes()


def download_zip(page):
    if page.locator("#inspector[open]").count():
        page.keyboard.press("Escape")
    with zipfile.ZipFile(io.BytesIO(download_file(page, "#download-all")[1])) as archive:
        assert len(set(archive.namelist())) == len(archive.namelist())
        return {name: archive.read(name) for name in archive.namelist()}


def read_plan_boxes(files):
    plans = {k: data for k, data in files.items() if k.endswith(".plan.json")}
    return {k.removeprefix("fitted/")[:-10]: json.loads(data)["box"] for k, data in plans.items()}


def measure_displayed_box(page, size):
    """The part of the source that the result's pane shows, measured on the screen."""
    frame, image = (
        page.locator(selector).bounding_box() for selector in ("#result", "#result img")
    )
    scale = size[0] / image["width"]
    x, y = frame["x"] - image["x"], frame["y"] - image["y"]
    return [scale * value for value in (x, y, x + frame["width"], y + frame["height"])]


def drop_paths(page, *paths):
    session = page.context.new_cdp_session(page)
    data = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
    for event_type in ("dragEnter", "dragOver", "drop"):
        session.send(
            "Input.dispatchDragEvent", {"type": event_type, "x": 300, "y": 300, "data": data}
        )
    wait_until_idle(page)


def wait_until_stored(page):
    expect(page.locator("body")).to_have_attribute("data-storage", "stored")
