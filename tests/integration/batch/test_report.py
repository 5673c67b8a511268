import base64
import io
import json
import os
import pickle
import subprocess
import sys
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote_to_bytes, urlsplit

import numpy as np
import pytest
from PIL import Image, ImageCms

import anyratio
from anyratio.core.geometry import Box, Margins
from anyratio.core.plan import Plan
from anyratio.report import Preview, Report, result_preview, source_preview
from tests.support.scenes import encode_sample, make_noise

OUTPUT_DIRECTORY = Path("fitted")
SIZE = (1200, 800)
SQUARE = Plan(SIZE, Box(200, 0, 1000, 800), (800, 800))
EXTENDED = Plan(SIZE, Box.from_size(SIZE), (1200, 1200), margins=Margins(top=400), fill="blue")


class Page(HTMLParser):
    """A report, parsed as HTML."""

    def __init__(self, report):
        super().__init__()
        self.tags, self.texts, self._open = [], {}, None
        self.feed(report.html().decode())
        self.cards = json.loads(self.texts["cards"])

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        self._open = dict(attributes).get("id")

    def handle_data(self, data):
        self.texts.setdefault(self._open, data)

    def get_image(self, number):
        return base64.b64decode(self.texts[f"p{number}"])


def make_row(name="a.jpg", target="1:1", **changes):
    return {
        "input": name,
        "target": target,
        "output": str(OUTPUT_DIRECTORY / name),
        "method": "crop",
        "box": list(SQUARE.box),
        "size": list(SQUARE.size),
        "source_size": list(SIZE),
        "focus": [600, 400],
        "subject_kept": 1.0,
        "invented": 0.0,
        "review": [],
        "error": None,
    } | changes


def make_failure_row(name, target, error):
    return dict.fromkeys(make_row()) | {
        "input": name,
        "target": target,
        "review": [],
        "error": error,
    }


def make_page(*rows):
    report = Report(OUTPUT_DIRECTORY)
    for each in rows:
        report.add([each], None, [None])
    return Page(report)


def open_image(data):
    return Image.open(io.BytesIO(data))


def test_report_orders_failures_then_flagged_results():
    page = make_page(
        make_row("fine"),
        make_row("z", review=["face cut"]),
        make_failure_row("broken", "1:1", "damaged"),
        make_row("a", review=["subject cut"]),
    )
    assert [card["input"] for card in page.cards] == ["broken", "z", "a", "fine"]


def test_report_repeated_failure_is_listed_once():
    report = Report(OUTPUT_DIRECTORY)
    for name in "ab":
        causes = {"1:1": f"{name}: damaged", "4:5": f"{name}: damaged", "3:1": "disk full"}
        report.add([make_failure_row(name, *cause) for cause in causes.items()], None, [None] * 3)
    assert [(card["input"], card["targets"], card["error"]) for card in Page(report).cards] == [
        ("a", ["1:1", "4:5"], "damaged"),
        ("a", ["3:1"], "disk full"),
        ("b", ["1:1", "4:5"], "damaged"),
        ("b", ["3:1"], "disk full"),
    ]


def test_report_embeds_each_image_once_flagged_first():
    report = Report(OUTPUT_DIRECTORY)
    rows = [make_row(), make_row(target="3:1", review=["face cut"])]
    report.add(rows, b"source", [Preview(b"plain", None), Preview(b"doubtful", b"stencil")])
    page = Page(report)
    flagged, plain = page.cards
    assert report.html().count(base64.b64encode(b"source")) == 1
    assert page.get_image(flagged["source"]) == page.get_image(plain["source"]) == b"source"
    assert page.get_image(flagged["picture"]) == b"doubtful"
    assert page.get_image(flagged["painted"]) == b"stencil"
    assert page.get_image(plain["picture"]) == b"plain" and plain["painted"] is None
    assert flagged["picture"] < plain["picture"]


@pytest.mark.parametrize("text", ["</script><b>", "<!--<script>", "\"'&amp;%b", "\udcff", "\ud800"])
def test_report_escapes_names_and_messages(text):
    page = make_page(
        make_failure_row("x", text, text), make_row(text, review=[text]), make_row("y")
    )
    failed, flagged, _ = page.cards
    assert [failed["error"], *failed["targets"], flagged["input"], *flagged["review"]] == [text] * 4
    assert page.tags == make_page().tags
    assert "<" not in page.texts["cards"]


@pytest.mark.parametrize("name", ["sub/a b#1?.jpg", "100%25.jpg", "note:a.jpg", "é\udcff.jpg"])
@pytest.mark.parametrize("directory", [OUTPUT_DIRECTORY, OUTPUT_DIRECTORY.absolute()])
def test_report_links_are_relative_to_output_directory(name, directory):
    link = urlsplit(make_page(make_row(output=str(directory / name))).cards[0]["link"])
    assert not (link.scheme or link.netloc or link.query or link.fragment)
    assert os.fsdecode(unquote_to_bytes(link.path)) == name


def test_report_strips_only_common_directories():
    page = make_page(make_row("shoot/day1/raw/a.jpg"), make_row("shoot/day2/raw/a.jpg"))
    assert [card["input"] for card in page.cards] == ["day1/raw/a.jpg", "day2/raw/a.jpg"]


def test_report_has_no_external_references():
    addresses = [
        tag[key] for _, tag in make_page(make_row()).tags for key in {"src", "href"} & set(tag)
    ]
    assert all(address.startswith("data:") for address in addresses)
    assert b"://" not in Report(OUTPUT_DIRECTORY).html()


def test_report_crop_preview_only_if_flagged_or_small():
    result = anyratio.apply_plan(make_noise(SIZE), SQUARE)
    tight = anyratio.apply_plan(make_noise(SIZE), Plan(SIZE, Box(0, 0, 300, 300), (300, 300)))
    assert result_preview(result) == Preview(None, None)
    assert open_image(result_preview(replace(result, review=["face cut"])).picture).size == (
        400,
        400,
    )
    assert open_image(result_preview(tight).picture).size == (300, 300)
    assert result_preview(tight).painted is None


def test_preview_mask_matches_inpainted_region():
    result = anyratio.apply_plan(make_noise(SIZE), EXTENDED)
    preview = pickle.loads(pickle.dumps(result_preview(result)))
    opacity = np.asarray(open_image(preview.painted).getchannel("A"))
    assert opacity.shape == open_image(preview.picture).size[::-1] == (400, 400)
    assert (opacity[:133] == 255).all() and not opacity[133:].any()


def make_previews(photo):
    scene = anyratio.analyse(photo, finder=find_nothing)
    result = anyratio.apply_plan(scene, EXTENDED)
    return open_image(source_preview(scene)), open_image(result_preview(result).picture)


def find_nothing(rgb):
    blank = np.zeros(rgb.shape[:2], np.float32)
    return anyratio.Findings(blank, blank, np.zeros((0, 5), np.float32))


def test_preview_is_srgb_without_metadata():
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    red_for_blue = (
        srgb.replace(b"rXYZ", b"swap").replace(b"bXYZ", b"rXYZ").replace(b"swap", b"bXYZ")
    )
    exif = Image.Exif()
    exif[0x013B] = "An Artist"
    photo = encode_sample(
        Image.new("RGB", SIZE, (200, 0, 0)), "PNG", icc_profile=red_for_blue, exif=exif
    )
    for preview in make_previews(photo):
        assert preview.getpixel((200, 250)) == pytest.approx((0, 0, 200), abs=8)
        assert not {"icc_profile", "exif", "xmp"} & set(preview.info)


def test_preview_keeps_transparency():
    photo = Image.new("RGBA", SIZE)
    photo.paste("white", (600, 0, *SIZE))
    for preview in make_previews(photo):
        assert preview.getpixel((20, 250))[3] == 0
        assert preview.getpixel((380, 250)) == pytest.approx((255,) * 4, abs=4)


def test_report_import_loads_no_heavy_library():
    check = "import sys, anyratio.report; sys.exit(bool({'numba', 'torch'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", check], check=True)
