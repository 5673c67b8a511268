"""The editor's page, in a real browser against a real server."""

import base64
import io
import itertools
import json
import re
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from playwright.sync_api import expect

import anyratio
from anyratio.core.target import Target
from tests.support.browser import CHROMIUM, chromium, drag, settle, spot
from tests.support.polling import TIMEOUT_SECONDS
from tests.support.scenes import contains_box, encode_sample, load_sample, make_box_mask, make_noise
from tests.support.servers import serving

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")

SHAPES = ["1:1", "90x160"]
ANALYSES = "anyratio_analyses_total"
MASKED = b'{"photos": {"a.png": {"subject": "a.mask.png"}}}'


@pytest.fixture(scope="module")
def server():
    with serving() as running:
        yield running


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def visit(browser):
    """Opens the editor. A script error, or anything that the page's policy blocks, fails."""
    pages, faults = [], []

    def opened(url, shapes=SHAPES, **options):
        stored = [{"name": "anyratio.shapes", "value": json.dumps(shapes)}]
        state = {"origins": [{"origin": url, "localStorage": stored}]}
        pages.append(
            page := browser.new_page(storage_state=state, reduced_motion="reduce", **options)
        )
        page.set_default_timeout(1000 * TIMEOUT_SECONDS)
        page.on("pageerror", faults.append)
        page.on("console", lambda m: "Content Security" in m.text and faults.append(m.text))
        page.goto(url)
        expect(page.locator("#shapes :checked")).to_have_count(len(shapes))
        return page

    yield opened
    for page in pages:
        page.close()
    assert not faults


@pytest.fixture
def page(visit, server):
    return visit(server.url)


def add(page, files):
    payloads = [{"name": k, "mimeType": "", "buffer": data} for k, data in files.items()]
    page.set_input_files("#files", payloads)
    settle(page)


def plain(seed=0):
    return encode_sample(make_noise((600, 300), seed), "PNG")


def tile(page, name, shape):
    return page.locator("main").get_by_role("button", name=f"{name} as {shape}")


def inspect(page, name, shape):
    if page.locator("#inspector[open]").count():
        page.keyboard.press("Escape")
    tile(page, name, shape).click()
    expect(page.locator("#crops button").first).to_be_visible()


def pick(page, name):
    page.get_by_role("radio", name=name).check()
    settle(page)


def download(page, button):
    with page.expect_download() as started:
        page.locator(button).click()
    return started.value.suggested_filename, Path(started.value.path()).read_bytes()


def zipped(page):
    if page.locator("#inspector[open]").count():
        page.keyboard.press("Escape")
    with zipfile.ZipFile(io.BytesIO(download(page, "#download-all")[1])) as archive:
        assert len(set(archive.namelist())) == len(archive.namelist())
        return {name: archive.read(name) for name in archive.namelist()}


def boxes(files):
    plans = {k: data for k, data in files.items() if k.endswith(".plan.json")}
    return {k.removeprefix("fitted/")[:-10]: json.loads(data)["box"] for k, data in plans.items()}


def shown_box(page, size):
    """The part of the source that the result's pane shows, measured on the screen."""
    frame, image = (page.locator(part).bounding_box() for part in ("#result", "#result img"))
    scale = size[0] / image["width"]
    x, y = frame["x"] - image["x"], frame["y"] - image["y"]
    return [scale * value for value in (x, y, x + frame["width"], y + frame["height"])]


def test_the_command_writes_the_same_files_from_the_downloaded_corrections(page, command, tmp_path):
    sideways = load_sample("coffee.png").resize((3600, 2400)).transpose(Image.Transpose.ROTATE_90)
    exif = Image.Exif()
    exif[274] = 6
    photos = {
        "café.jpg": encode_sample(
            sideways, "JPEG", exif=exif
        ),  # large enough to decode at two scales
        "cat.png": encode_sample(load_sample("chelsea.png"), "PNG"),
        "cat.tif": encode_sample(load_sample("rocket.jpg"), "TIFF"),  # which no browser shows
        "untouched.webp": encode_sample(load_sample("astronaut.png"), "WEBP"),
    }
    add(page, photos)

    inspect(page, "café.jpg", "1:1")
    pick(page, "Extend")  # which choosing a crop must undo
    page.locator("#crops button").last.click()
    page.locator("#strip .tile").last.click()
    drag(page, (0.5, 0.5), (0.3, 0.5))
    corner = page.locator("#crop i").last.bounding_box()
    page.mouse.move(corner["x"] + 12, corner["y"] + 12)
    page.mouse.down()
    page.mouse.move(*spot(page, 0.2, 0.7))
    page.mouse.up()
    single = download(page, "#download")

    inspect(page, "cat.png", "1:1")
    pick(page, "Extend")
    pick(page, "Colour")
    page.locator("#colour").fill("#1a2b3c")
    pick(page, "Subject")
    drag(page, (0.8, 0.2), (0.9, 0.8))
    expect(page.get_by_role("button", name="Remove: Painted subject")).to_be_visible()

    inspect(page, "cat.tif", "90x160")
    pick(page, "Retarget")
    pick(page, "Keep")
    drag(page, (0.1, 0.5), (0.6, 0.6))
    pick(page, "Focus")
    page.mouse.click(*spot(page, 0.25, 0.5))
    files = zipped(page)

    sidecars = {k: json.loads(v) for k, v in files.items() if k.endswith(".anyratio.json")}
    café, cat, rocket = (sidecars.pop(f"corrections/{k}.anyratio.json") for k in list(photos)[:3])
    assert not sidecars
    assert [list(choice) for choice in café["targets"].values()] == [["box"], ["box"]]
    assert café["targets"]["90x160"]["box"][3] < 2000
    assert cat["targets"] == {"1:1": {"method": "extend", "fill": "#1a2b3c"}}
    assert set(rocket) == {"version", "focus", "keep", "targets"}

    (folder := tmp_path / "photos").mkdir()
    beside = {k.split("/")[1]: v for k, v in files.items() if k.startswith("corrections/")}
    for name, data in (photos | beside).items():
        (folder / name).write_bytes(data)
    targets = [word for shape in SHAPES for word in ("--to", shape)]
    assert command("fit", "photos", *targets, "--save-plans", "--workers", 1).returncode == 0
    written = {f"fitted/{p.name}": p.read_bytes() for p in (tmp_path / "fitted").glob("[!.]*")}
    assert len(written) == 16
    assert sorted(written) == sorted(name for name in files if name.startswith("fitted/"))
    assert [name for name in written if written[name] != files[name]] == []
    assert single == ("café_90x160.jpg", written["fitted/café_90x160.jpg"])
    assert boxes(written)["café_90x160"] == café["targets"]["90x160"]["box"]


def test_a_crop_follows_the_pointer_with_no_request_and_no_new_analysis(page, server):
    add(page, {"a.png": plain(1), "a.png.anyratio.json": b'{"focus": [300, 150]}'})
    inspect(page, "a.png", "1:1")
    settle(page)
    analyses, requests = server.metric(ANALYSES), []
    page.on("request", lambda r: r.url.startswith("http") and requests.append(r))
    page.mouse.move(*spot(page, 0.5, 0.5))
    page.mouse.down()
    for share, left in ((0.4, 90), (0.6, 210), (0.05, 0)):
        page.mouse.move(*spot(page, share, 0.7), steps=2)
        assert shown_box(page, (600, 300)) == pytest.approx([left, 0, left + 300, 300], abs=2)
    assert requests == []
    page.mouse.up()
    settle(page)
    page.keyboard.press("Escape")
    page.get_by_label("Another ratio or size").fill("5:4")
    page.keyboard.press("Enter")
    expect(tile(page, "a.png", "5:4")).to_have_attribute("aria-description", "crop")
    assert [r.url.split("/")[-1] for r in requests if r.method == "POST"] == ["preview"] * 2
    assert server.metric(ANALYSES) == analyses


def test_a_correction_to_the_subject_moves_every_shape_and_can_be_undone(page):
    mask = encode_sample(make_box_mask((600, 300), (20, 100, 100, 200)), "PNG")
    add(page, {"a.png": plain(), "a.mask.png": mask, "anyratio.json": MASKED})
    before = boxes(zipped(page))
    assert [contains_box(box, (20, 100, 100, 200)) for box in before.values()] == [True, True]
    inspect(page, "a.png", "1:1")
    drag(page, (0.3, 0.5), (0.4, 0.5))  # which must not pin the shape that is being watched
    pick(page, "Subject")
    drag(page, (0.9, 0.4), (0.9, 0.6))
    expect(page.get_by_role("button", name="Remove: Crop box")).to_be_hidden()
    pick(page, "Erase")
    page.get_by_label("Brush size").fill("25")
    with page.expect_request("**/details"):
        drag(page, (0.1, 0.3), (0.1, 0.7))
    assert [contains_box(box, (520, 120, 560, 180)) for box in boxes(zipped(page)).values()] == [
        True
    ] * 2
    inspect(page, "a.png", "1:1")
    for _ in range(3):
        page.keyboard.press("Control+z")
    assert boxes(zipped(page)) == before


def test_overlays_mark_the_subject_the_seams_and_the_paint(page):
    def pixels(part):
        return np.asarray(Image.open(io.BytesIO(page.locator(part).screenshot())), int)

    def marked(overlay, part):
        """The share of each fifth of a pane, left to right and top to bottom, that changes."""
        before = pixels(part)
        page.get_by_role("checkbox", name=overlay).check()
        expect(page.locator(f"#{overlay.split()[0].lower()}")).to_be_visible()
        changed = np.abs(pixels(part) - before).max(2) > 25
        return [[p.mean() for p in np.array_split(changed, 5, axis)] for axis in (1, 0)]

    mask = encode_sample(make_box_mask((600, 300), (0, 0, 115, 300)), "PNG")
    add(page, {"a.png": plain(), "a.mask.png": mask, "anyratio.json": MASKED})
    inspect(page, "a.png", "1:1")
    expect(page.get_by_role("checkbox", name="Seams")).to_be_disabled()
    assert marked("Subject", "#stage")[0] == pytest.approx([0.95, 0, 0, 0, 0], abs=0.1)
    pick(page, "Carve")
    across = marked("Seams", "#stage")[0]
    assert across[0] < 0.1 and np.mean(across) == pytest.approx(0.5, abs=0.15)
    pick(page, "Extend")
    pick(page, "Blur")
    down = marked("Painted area", "#result")[1]
    assert down[2] == 0 and min(down[0], down[4]) > 0.8


def test_the_keyboard_alone_corrects_a_photo(page):
    def tab_to(name, key="Tab"):
        for _ in range(40):
            if name in page.locator(":focus, body").last.aria_snapshot().splitlines()[0]:
                return
            page.keyboard.press(key)
        pytest.fail(f"{name} cannot be reached")

    add(page, {"a.png": plain(), "a.png.anyratio.json": b'{"focus": [0.5, 0.5]}'})
    tab_to("a.png as 1:1")
    page.keyboard.press("Enter")
    expect(page.get_by_role("application", name="Source photo")).to_be_focused()
    for key in ("ArrowRight", "Shift+ArrowRight"):
        page.keyboard.press(key)
    expect(page.locator("#inspector .spoken")).to_have_text("Left 186, top 0, 300 by 300")
    page.keyboard.press("]")
    tab_to("Crop", "Shift+Tab")
    for key in ("ArrowRight", "ArrowRight", "Tab", "Shift+ArrowLeft", "Space", "Escape"):
        page.keyboard.press(key)
    expect(tile(page, "a.png", "90x160")).to_be_focused()
    assert json.loads(zipped(page)["corrections/a.png.anyratio.json"]) == {
        "version": 1,
        "focus": [300, 150],
        "keep": [[246, 126, 294, 174]],
        "targets": {"1:1": {"box": [186, 0, 486, 300]}},
    }


def test_failures_and_flags_come_first_and_names_stay_text(page):
    odd = "..\\..\\<img src=x onerror=alert(1)>.png"
    cut = b'{"keep": [[0, 0, 600, 300]], "targets": {"1:1": {"method": "crop"}}}'
    files = {odd: plain(), "z.png": plain(), "z.png.anyratio.json": cut, "notes.jpg": b"hello"}
    add(page, files | {"y.png": plain(), "y.png.anyratio.json": b'{"fokus": [1, 2]}'})
    expect(page.locator("#failed .problem")).to_contain_text(["Not a JPEG", "unknown key 'fokus'"])
    expect(page.locator("main .tile").first).to_have_accessible_name(
        re.compile("z.png as 1:1, Keep box cut")
    )
    expect(page.locator("main h3", has_text="<img src=x onerror=alert(1)>").first).to_be_visible()
    files = zipped(page)
    assert re.findall(r"^\S+(?=:)", files.pop("missing.txt").decode(), re.M) == [
        "notes.jpg",
        "y.png",
    ]
    assert len(boxes(files)) == 4
    assert all(re.fullmatch(r"(fitted|corrections)/[^./\\][^/\\]*", name) for name in files)

    page.get_by_role("button", name="Remove notes.jpg").click()
    expect(page.locator("#failed .card")).to_have_count(1)
    page.get_by_role("button", name="Undo").click()
    expect(page.locator("#failed .card")).to_have_count(2)
    for typed, cause in (("stroy", "did you mean 'story'?"), ("60000x60000", "past the limit")):
        page.get_by_label("Another ratio or size").fill(typed)
        page.keyboard.press("Enter")
        expect(page.locator(".notice", has_text=cause)).to_be_visible()


def test_a_dropped_folder_and_pasted_photos_keep_apart(page, tmp_path):
    shoot = tmp_path / "shoot"
    for name in ("a.png", "day 2/a.png", "fitted/a_1x1.png", "fitted/.anyratio.jsonl", "notes.txt"):
        (shoot / name).parent.mkdir(parents=True, exist_ok=True)
        (shoot / name).write_bytes(plain())
    (shoot / "anyratio.json").write_text('{"photos": {"a.png": {"focus": [0, 0]}}}', "utf-16")
    session = page.context.new_cdp_session(page)
    data = {"items": [], "files": [str(shoot)], "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": kind, "x": 300, "y": 300, "data": data})
    settle(page)
    paste = """(text) => {
        const clipboardData = new DataTransfer();
        const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
        clipboardData.items.add(new File([bytes], "image.png", { lastModified: bytes.at(-14) }));
        dispatchEvent(new ClipboardEvent("paste", { clipboardData }));
    }"""
    for seed in (2, 3):
        page.evaluate(paste, base64.b64encode(plain(seed)).decode())
    settle(page)
    inspect(page, "image-2.png", "1:1")
    pick(page, "Carve")
    inspect(page, "shoot/a.png", "1:1")
    page.get_by_role("button", name="Remove: Focal point").click()
    files = zipped(page)
    stems = ["shoot/a", "shoot/day 2/a", "image", "image-2"]
    assert [name for name in boxes(files) if name.endswith("1x1")] == [f"{s}_1x1" for s in stems]
    assert files["corrections/image-2.png"] == plain(3)
    # The sidecar must cancel what the folder's file still says.
    (shoot / "a.png.anyratio.json").write_bytes(files["corrections/shoot/a.png.anyratio.json"])
    assert anyratio.analyse(shoot / "a.png").overrides.focus is None


def test_a_busy_absent_or_forgetful_server_loses_nothing(visit):
    with serving("--cache-mb", 1, token=(token := "a token of some length")) as forgetful:
        page = visit(forgetful.url, http_credentials={"username": "", "password": token})
        turns, statuses = itertools.count(), []

        def busy_at_first(route):
            if next(turns) < 2:
                route.fulfill(status=503, headers={"Retry-After": "1"}, json={"detail": "full"})
            else:
                route.continue_()

        page.on("response", lambda response: statuses.append(response.status))
        page.route("**/editor/open", busy_at_first)
        add(page, {"a.png": plain(), "b.png": plain(1)})
        inspect(page, "a.png", "1:1")
        page.context.set_offline(True)
        drag(page, (0.5, 0.5), (0.3, 0.5))
        expect(page.get_by_text("The server does not answer")).to_be_visible()
        page.context.set_offline(False)
        expect(page.locator("#facts")).to_contain_text("of the subject kept")
        expect(page.get_by_text("The server does not answer")).to_be_hidden()
        files = zipped(page)
    assert {404, 503} <= set(statuses)
    assert len(boxes(files)) == 4 and "missing.txt" not in files


def test_a_refused_result_gives_its_cause_and_can_be_tried_again(page, tmp_path):
    refusal = {"status": 503, "json": {"detail": "the model cannot run"}}
    page.route("**/editor/preview", lambda route: route.fulfill(**refusal))
    (photo := tmp_path / "a.png").write_bytes(plain(4))
    page.set_input_files("#files", photo)
    inspect(page, "a.png", "1:1, The model cannot run")
    page.unroute("**/editor/preview")
    page.locator("#verdict").get_by_role("button", name="Try again").click()
    expect(page.locator("#facts")).to_contain_text("of the subject kept")
    shutil.move(photo, tmp_path / "b.png")
    page.locator("#download").click()
    expect(page.get_by_text("If it was moved or changed, add it again")).to_be_visible()


def test_a_phone_needs_no_sideways_scrolling(visit, server):
    size = {"width": 360, "height": 740}
    page = visit(server.url, ["banner", "story"], viewport=size, color_scheme="dark")
    add(page, {f"{'a long name ' * 12}.png": plain()})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    inspect(page, "a long name .png", "banner")
    assert page.locator("#inspector").evaluate("dialog => dialog.scrollWidth") == 360
    page.get_by_role("radio", name="Carve").scroll_into_view_if_needed()
    expect(page.locator("#result")).to_be_in_viewport(ratio=0.99)


def test_a_zip_past_its_limit_is_split_into_whole_zips(page):
    archives = page.evaluate("""async () => {
        const { Zips, zipEntry } = await import("/editor/static/zip.js");
        const full = [];
        const zips = new Zips((blob) => full.push(blob), 250);
        for (const name of "aéc") zips.add(await zipEntry(name, new Blob([name.repeat(60)])));
        zips.finish();
        return Promise.all(full.map(async (blob) => [...new Uint8Array(await blob.arrayBuffer())]));
    }""")
    opened = [zipfile.ZipFile(io.BytesIO(bytes(data))) for data in archives]
    contents = [{name: part.read(name).decode() for name in part.namelist()} for part in opened]
    assert contents == [{"a": "a" * 60, "é": "é" * 60}, {"c": "c" * 60}]


def test_any_dragged_box_stays_in_the_photo_and_in_shape(page):
    sides, shares = st.integers(40, 9000), st.floats(0, 1)

    @given(st.tuples(sides, sides), st.floats(0.1, 10), st.tuples(*[shares] * 4), st.integers(0, 3))
    def check(size, ratio, at, corner):
        made = page.evaluate(
            """async ([size, ratio, start, end, corner]) => {
                const boxes = await import("/editor/static/boxes.js");
                const largest = boxes.largestAround(start, ratio, size);
                const pulled = boxes.pulled(largest, corner, end, ratio, size);
                const moved = boxes.moved(pulled, [end[0] - start[0], end[1] - start[1]], size);
                const zoomed = [0.7, 9].map((factor) => boxes.zoomed(moved, factor, ratio, size));
                return [largest, pulled, moved, ...zoomed];
            }""",
            [size, ratio, *(np.reshape(at, (2, 2)) * size).tolist(), divmod(corner, 2)],
        )
        for x0, y0, x1, y1 in made:
            assert 0 <= x0 < x1 <= size[0] and 0 <= y0 < y1 <= size[1]
            lengths = x1 - x0, y1 - y0
            assert any(Target("", ratio).match_ratio(lengths, axis) == lengths for axis in (0, 1))

    check()
