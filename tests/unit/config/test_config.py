"""Named targets, corrections and saved plans, through the command where users meet them."""

import json

import numpy as np
import pytest
from PIL import Image

import anyratio
from anyratio import UsageError
from tests.support.scenes import contains_box, make_box_mask, make_noise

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
def test_the_users_own_targets_and_sets(command, photo, tmp_path, encoding):
    (tmp_path / "t.toml").write_text(TOML, encoding, newline="\r\n")
    rows = command("fit", "in", "--to", "SHOP", "--targets", "t.toml", "--json").rows
    assert [(row["output"], row["size"]) for row in rows] == [
        ("fitted/café_shelf.webp", [90, 60]),
        ("fitted/café_square.png", [50, 50]),
        ("fitted/café_2x1.png", [200, 100]),
    ]
    assert anyratio.load_targets(tmp_path / "t.toml")["social"][0].size == (50, 50)


def test_the_command_lists_the_names(command):
    listed = dict(line.split(maxsplit=1) for line in command("targets").stdout.splitlines())
    assert listed.keys() == anyratio.load_targets().keys()
    assert listed["story"].startswith("1080x1920")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[targets]\na = { sise = "1:1" }', "targets.a: unknown key 'sise'"),
        ('[targets]\na = { size = "1:1", coverage = 85 }', "coverage"),
        ('[targets]\na = { size = "1:1", safe = [0.5, 0, 0.5, 0] }', "safe"),
        ('[targets]\na = { size = "1:1", background = "blur" }', "colour"),
        ('[targets]\n"../a" = "1:1"', "name"),
        ('[sets]\na = ["stroy"]', "did you mean 'story'"),
        ("[targets]\na = 16:9", "line 2"),
        ("version = 2", "newer"),
    ],
)
def test_a_bad_targets_file_names_the_place_and_the_cause(tmp_path, text, cause):
    (tmp_path / "t.toml").write_text(text)
    with pytest.raises(UsageError, match=f"t.toml: .*{cause}"):
        anyratio.load_targets(tmp_path / "t.toml")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_sidecar_is_honoured_and_arguments_outrank_it(photo, encoding):
    photo.with_name("café.png.anyratio.json").write_text('{"focus": [80, 50]}', encoding)
    assert anyratio.fit(photo, "1:1").plan.box == (30, 0, 130, 100)
    assert anyratio.fit(photo, "1:1", focus=(200, 50)).plan.box == (150, 0, 250, 100)


def test_a_manifest_sets_mask_and_method_for_every_later_run(command, photo):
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


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"fokus": [1, 2]}', "fokus"),
        ('{"method": "zoom"}', "zoom"),
        ("{", "line 1"),
        ("[]", "object"),
    ],
)
def test_a_bad_correction_is_an_error_and_never_passed_over(photo, text, cause):
    photo.with_name("café.png.anyratio.json").write_text(text)
    with pytest.raises(UsageError, match=f"anyratio.json: .*{cause}"):
        anyratio.fit(photo, "1:1")


def test_plan_only_gives_boxes_and_writes_nothing(command, photo, tmp_path):
    (row,) = command("fit", "in", "--to", "1:1", "--focus", "100,50", "--plan-only", "--json").rows
    assert (row["box"], row["focus"], row["object_position"]) == (
        [50, 0, 150, 100],
        [100, 50],
        "25% 50%",
    )
    assert row["output"] is None
    assert not (tmp_path / "fitted").exists()


def test_a_saved_plan_is_edited_and_rendered_onto_an_original_and_a_mask(command, photo, tmp_path):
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


def test_an_edit_that_would_stretch_the_photo_is_refused(photo):
    stored = json.loads(anyratio.make_plan(photo, "1:1", "crop").to_json()) | {
        "box": [0, 0, 200, 100]
    }
    with pytest.raises(UsageError, match="stretched"):
        anyratio.Plan.from_json(json.dumps(stored))
    assert anyratio.Plan.from_json(json.dumps(stored | {"size": None})).size == (200, 100)


def test_the_report_and_the_summary_say_what_was_altered(command, photo, tmp_path):
    (tmp_path / "fitted").mkdir()
    (tmp_path / "fitted/report.html").write_text("mine")
    done = command("fit", "in", "--to", "1:1", "--method", "extend", "--fill", "red", "--report")
    assert "altered: 1 extend" in done.stderr
    assert (tmp_path / "fitted/report.html").read_text() == "mine"
    assert '"method":"extend"' in (tmp_path / "fitted/report-2.html").read_text()


def test_a_correction_for_no_file_is_warned_of(command, photo):
    photo.with_name("anyratio.json").write_text('{"photos": {"cafe.png": {"focus": [9, 9]}}}')
    assert (
        "no file in that folder is named 'cafe.png'" in command("fit", "in", "--to", "1:1").stderr
    )


def test_a_plan_and_mask_go_when_their_picture_changes(command, photo, tmp_path):
    def files_after(*options):
        command("fit", "in", "--to", "1:1", "--fill", "red", *options)
        return len(list((tmp_path / "fitted").glob("café*")))

    assert files_after("--method", "extend", "--save-plans", "--invented-mask") == 3
    assert files_after("--method", "extend") == 3
    assert files_after("--method", "crop") == 1

    assert files_after("--method", "extend", "--save-plans", "--invented-mask") == 3
    (plan := tmp_path / "fitted" / "café_1x1.plan.json").write_text("edited")
    assert files_after("--method", "crop") == 2
    assert plan.read_text() == "edited"
