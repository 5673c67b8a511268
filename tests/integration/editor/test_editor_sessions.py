"""Work in the editor survives reloads, moves, removal and the round trip through a zip."""

import io
import json
import os
import shutil
import zipfile

import pytest
from PIL import Image
from playwright.sync_api import expect

import anyratio
from tests.support.browser import (
    CHROMIUM,
    drag_pointer,
    wait_until_idle,
)
from tests.support.editor import (
    add_files,
    download_zip,
    drop_paths,
    get_tile,
    make_png,
    open_inspector,
    read_plan_boxes,
    select_radio,
    wait_until_stored,
)
from tests.support.programs import skip_if_missing
from tests.support.scenes import encode_sample, make_box_mask, make_noise

pytestmark = [pytest.mark.browser, skip_if_missing(CHROMIUM, "chromium")]

SIDECAR = "corrections/a.png.anyratio.json"
FOCUS = b'{"focus": [300, 150]}'
LEFT_BOX = [0, 0, 300, 300]


def drag_crop_to_left_edge(page, name):
    open_inspector(page, name, "1:1")
    drag_pointer(page, (0.5, 0.5), (0.02, 0.5))
    wait_until_idle(page)


def write_files(directory, files):
    for name, data in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(data)
    return directory


def test_session_survives_back_and_reload_until_cleared(page):
    add_files(page, {"a.png": make_png(), "a.png.anyratio.json": FOCUS, "b.png": make_png(1)})
    drag_crop_to_left_edge(page, "a.png")
    open_inspector(page, "b.png", "1:1")
    select_radio(page, "Subject")
    drag_pointer(page, (0.9, 0.4), (0.9, 0.6))
    expect(page.get_by_role("button", name="Remove: Painted subject")).to_be_visible()
    page.go_back()
    expect(page.locator("#inspector")).to_be_hidden()
    expected = download_zip(page)
    assert read_plan_boxes(expected)["a_1x1"] == LEFT_BOX
    wait_until_stored(page)
    page.reload()
    wait_until_idle(page)
    assert download_zip(page) == expected

    cards = page.locator("main h3")
    page.get_by_role("button", name="Remove b.png").first.click()
    page.get_by_role("button", name="Clear all").click()
    expect(cards).to_have_count(0)
    for _ in range(2):
        page.keyboard.press("Control+z")
    assert download_zip(page) == expected
    for _ in range(2):
        page.keyboard.press("Control+Shift+z")
    expect(cards).to_have_count(0)
    wait_until_stored(page)
    page.reload()
    add_files(page, {"a.png": make_png()})
    assert SIDECAR not in download_zip(page)


def test_session_storage_failure_is_reported_and_keeps_corrections(page):
    page.evaluate("""() => {
        const put = IDBObjectStore.prototype.put;
        IDBObjectStore.prototype.put = function (...values) {
            if (this.name === "photoFiles") throw new DOMException("", "QuotaExceededError");
            return put.apply(this, values);
        };
    }""")
    add_files(page, {"a.png": make_png()})
    expect(page.get_by_text("cannot store all of your work")).to_be_visible()
    drag_crop_to_left_edge(page, "a.png")
    wait_until_stored(page)
    page.reload()
    expect(page.locator("#failed .error")).to_contain_text("Add it again")
    add_files(page, {"a.png": make_png()})
    assert read_plan_boxes(download_zip(page))["a_1x1"] == LEFT_BOX


def test_photo_moved_or_added_again_keeps_corrections(page, tmp_path):
    same_size = [encode_sample(make_noise((600, 300), seed), "BMP") for seed in (0, 1)]
    files = {"one/a.png": same_size[0], "one/a.png.anyratio.json": FOCUS, "two/a.png": same_size[1]}
    write_files(tmp_path, files)
    for name in files:
        os.utime(tmp_path / name, (1e9, 1e9))
    page.set_input_files("#files", list((tmp_path / "one").iterdir()))
    wait_until_idle(page)
    drag_crop_to_left_edge(page, "a.png")
    page.keyboard.press("Escape")
    page.set_input_files("#files", list((tmp_path / "one").iterdir()))
    expect(page.get_by_text("Kept your newer corrections to a.png")).to_be_visible()
    wait_until_stored(page)
    page.get_by_text("1 photo reloaded").evaluate_all("all => all.forEach((one) => one.remove())")
    (tmp_path / "one").rename(tmp_path / "moved")
    page.set_input_files("#files", tmp_path / "two/a.png")
    expect(get_tile(page, "a-2.png", "1:1")).to_be_visible()
    page.set_input_files("#files", tmp_path / "moved/a.png")
    expect(page.get_by_text("1 photo reloaded").last).to_be_visible()
    wait_until_stored(page)
    boxes = read_plan_boxes(download_zip(page))
    assert (len(boxes), boxes["a_1x1"]) == (4, LEFT_BOX)


def test_directory_corrections_round_trip_through_zip(open_editor, server, tmp_path):
    contents = {"a.png": make_png(), "fitted/a_1x1.png": make_png(), "b.CR2": b"", "a.xmp": b""}
    shoot = write_files(tmp_path / "shoot", contents)
    page = open_editor(server.url, ["1:1"])
    page.set_input_files("#directory", shoot)
    wait_until_idle(page)
    expect(page.locator(".notification")).to_contain_text(["shoot/fitted/", "Skipped shoot/b.CR2:"])
    drag_crop_to_left_edge(page, "shoot/a.png")
    files = download_zip(page)
    extracted = write_files(tmp_path / "anyratio", files)

    page = open_editor(server.url, ["1:1"])
    drop_paths(page, shoot, extracted)
    assert read_plan_boxes(download_zip(page)) == {"shoot/a_1x1": LEFT_BOX}
    shutil.copytree(extracted / "corrections", shoot, dirs_exist_ok=True)
    assert list(anyratio.make_plan(shoot / "a.png", "1:1").box) == LEFT_BOX


def test_undo_stops_at_loaded_corrections_and_redo_reapplies(page):
    add_files(page, {"a.png": make_png(), "a.png.anyratio.json": FOCUS})
    drag_crop_to_left_edge(page, "a.png")
    for _ in range(3):
        page.keyboard.press("Control+z")
    expect(page.locator("#corrections button")).to_have_text(["Focal point"])
    page.get_by_role("button", name="Redo").click()
    expect(page.locator("#corrections button")).to_have_text(["Crop box", "Focal point"])


def test_subject_erased_entirely_or_painted_while_loading_is_applied(page):
    mask = encode_sample(make_box_mask((600, 300), (40, 130, 80, 170)), "PNG")
    sidecar = b'{"subject": "a.mask.png"}'
    add_files(page, {"a.png": make_png(), "a.mask.png": mask, "a.png.anyratio.json": sidecar})
    open_inspector(page, "a.png", "1:1")
    select_radio(page, "Erase")
    page.get_by_label("Brush size").fill("25")
    drag_pointer(page, (0.1, 0.4), (0.1, 0.6))
    expect(page.locator("#hint")).to_contain_text("The subject is erased")
    select_radio(page, "Subject")
    with page.expect_response("**/details"):
        drag_pointer(page, (0.5, 0.5), (0.51, 0.5))

    def is_subject(x):
        image = Image.open(io.BytesIO(download_zip(page)["corrections/a.png.mask.png"]))
        return [image.convert("L").getpixel((column, 150)) > 127 for column in x]

    assert is_subject([60, 300, 540]) == [False, True, False]
    open_inspector(page, "a.png", "1:1")
    wait_until_idle(page)
    delayed = []
    page.route("**/details", lambda route: delayed.append(route))
    page.keyboard.press("Control+z")
    drag_pointer(page, (0.9, 0.5), (0.91, 0.5))
    page.unroute("**/details")  # which releases the delayed request
    expect(page.locator("#undo")).to_have_attribute("aria-disabled", "false")
    assert is_subject([60, 300, 540]) == [True, False, True]


def test_keyboard_blocked_arrow_is_ignored_and_held_space_paints_stroke(page):
    add_files(page, {"a.png": make_png(), "a.png.anyratio.json": FOCUS})
    open_inspector(page, "a.png", "1:1")
    page.keyboard.press("ArrowUp")
    expect(page.locator("#inspector .announcer")).to_contain_text("Left 150, top 0")
    expect(page.locator("#corrections button")).to_have_text(["Focal point"])
    select_radio(page, "Keep")
    page.locator("#stage").focus()
    page.keyboard.down("Space")
    for _ in range(2):
        page.keyboard.press("Shift+ArrowRight")
    page.keyboard.up("Space")
    assert json.loads(download_zip(page)[SIDECAR])["keep"] == [[276, 126, 384, 174]]


def test_output_options_match_library_and_double_click_downloads_once(page):
    add_files(page, {"a.png": make_png()})
    page.get_by_label("Size limit").fill("plenty")
    page.get_by_label("Format").focus()
    expect(page.get_by_text("Invalid output option")).to_be_visible()
    page.get_by_label("Format").select_option("webp")
    page.get_by_label("Quality").fill("60")
    page.get_by_label("Size limit").fill("40kB")
    downloads = []
    page.on("download", lambda download: downloads.append(download))
    with page.expect_download() as started:
        page.locator("#download-all").dblclick()
    expected = anyratio.fit(make_png(), "1:1", format="webp", max_bytes="40kB").encode(quality=60)
    assert zipfile.ZipFile(started.value.path()).read("fitted/a_1x1.webp") == expected
    expect(page.locator("#download-all")).to_have_text("Download all")
    assert len(downloads) == 1
