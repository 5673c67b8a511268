"""Targets files, corrections and saved plans, through the command."""

import json

import numpy as np
import pytest
from PIL import Image

import anyratio
from anyratio import UsageError
from tests.support.scenes import contains_box, make_box_mask, make_noise

pytestmark = pytest.mark.slow

TOML = """# Für den Laden
[targets]
Shelf = { size = "90x60", format = "webp" }
square = "50x50"

[sets]
shop = ["shelf", "square", "2:1"]
"""


@pytest.fixture
def photo(tmp_path):
    (tmp_path / "in").mkdir()
    Image.fromarray(make_noise((300, 100))).save(path := tmp_path / "in" / "café.png")
    return path


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_fit_targets_file_adds_and_replaces_names(command, photo, tmp_path, encoding):
    (tmp_path / "t.toml").write_text(TOML, encoding, newline="\r\n")
    rows = command("fit", "in", "--to", "SHOP", "--targets", "t.toml", "--json").rows
    assert [(row["output"], row["size"]) for row in rows] == [
        ("fitted/café_shelf.webp", [90, 60]),
        ("fitted/café_square.png", [50, 50]),
        ("fitted/café_2x1.png", [200, 100]),
    ]
    assert anyratio.load_targets(tmp_path / "t.toml")["social"][0].size == (50, 50)


def test_targets_command_lists_every_name(command):
    descriptions = dict(line.split(maxsplit=1) for line in command("targets").stdout.splitlines())
    assert descriptions.keys() == anyratio.load_targets().keys()
    assert descriptions["story"].startswith("1080x1920")


def test_fit_manifest_sets_mask_and_method(command, photo):
    Image.fromarray(make_box_mask((300, 100), (220, 10, 290, 90))).save(
        photo.with_name("café.mask.png")
    )
    manifest = {
        "photos": {
            "CAFE\N{COMBINING ACUTE ACCENT}.png": {"subject": "café.mask.png", "method": "extend"}
        }
    }
    photo.with_name("anyratio.json").write_text(json.dumps(manifest))
    assert [row["method"] for row in command("fit", "in", "--to", "1:1", "--json").rows] == [
        "extend"
    ]
    (row,) = command("fit", "in", "--to", "1:1", "--no-alter", "--json").rows
    assert row["method"] == "crop"
    assert contains_box(row["box"], (220, 10, 290, 90))


def test_fit_plan_only_prints_boxes_and_writes_nothing(command, photo, tmp_path):
    (row,) = command("fit", "in", "--to", "1:1", "--focus", "100,50", "--plan-only", "--json").rows
    assert (row["box"], row["focus"], row["object_position"]) == (
        [50, 0, 150, 100],
        [100, 50],
        "25% 50%",
    )
    assert row["output"] is None
    assert not (tmp_path / "fitted").exists()


def test_render_edited_plan_applies_to_original_and_mask(command, photo, tmp_path):
    command("fit", "in", "--to", "1:1", "--method", "crop", "--save-plans")
    path = tmp_path / "fitted" / "café_1x1.plan.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"box": [10, 0, 110, 100]}))
    large, labels = make_noise((900, 300)), (make_noise((300, 100))[..., 0].astype(np.uint16) * 3)
    Image.fromarray(large).save(tmp_path / "large.png")
    Image.fromarray(labels).save(tmp_path / "labels.png")
    command("render", path, "large.png", "-o", "a.png")
    command("render", path, "labels.png", "--mask", "-o", "b.png")
    assert np.array_equal(Image.open(tmp_path / "a.png"), large[:, 30:330])
    assert np.array_equal(Image.open(tmp_path / "b.png"), labels[:, 10:110])
    assert command("render", path, "large.png", "-o", "large.png").returncode == 1


def test_plan_edit_that_stretches_is_refused(photo):
    document = json.loads(anyratio.make_plan(photo, "1:1", "crop").to_json()) | {
        "box": [0, 0, 200, 100]
    }
    with pytest.raises(UsageError, match="stretched"):
        anyratio.Plan.from_json(json.dumps(document))
    assert anyratio.Plan.from_json(json.dumps(document | {"size": None})).size == (200, 100)


def test_fit_report_and_summary_name_alteration(command, photo, tmp_path):
    (tmp_path / "fitted").mkdir()
    (tmp_path / "fitted/report.html").write_text("mine")
    done = command("fit", "in", "--to", "1:1", "--method", "extend", "--fill", "red", "--report")
    assert "altered: 1 extend" in done.stderr
    assert (tmp_path / "fitted/report.html").read_text() == "mine"
    assert '"method":"extend"' in (tmp_path / "fitted/report-2.html").read_text()


def test_fit_unmatched_manifest_entry_warns(command, photo):
    photo.with_name("anyratio.json").write_text('{"photos": {"cafe.png": {"focus": [9, 9]}}}')
    assert (
        "no file in that directory is named 'cafe.png'"
        in command("fit", "in", "--to", "1:1").stderr
    )


def test_fit_changed_image_removes_outdated_plan_and_mask(command, photo, tmp_path):
    def count_files_after(*options):
        command("fit", "in", "--to", "1:1", "--fill", "red", *options)
        return len(list((tmp_path / "fitted").glob("café*")))

    assert count_files_after("--method", "extend", "--save-plans", "--invented-mask") == 3
    assert count_files_after("--method", "extend") == 3
    assert count_files_after("--method", "crop") == 1

    assert count_files_after("--method", "extend", "--save-plans", "--invented-mask") == 3
    (plan := tmp_path / "fitted" / "café_1x1.plan.json").write_text("edited")
    assert count_files_after("--method", "crop") == 2
    assert plan.read_text() == "edited"


@pytest.mark.parametrize(
    "name", ["cafe.png.anyratio.json", "café.png.anyratio.json.txt", "café.png-anyratio.json"]
)
def test_fit_misnamed_sidecar_warns(command, photo, name):
    photo.with_name(name).write_text('{"focus": [9, 9]}')
    assert f"{name}: no file" in command("fit", photo, "--to", "1:1", "--plan-only").stderr
