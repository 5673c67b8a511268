"""A saved correction is applied or reported."""

import json

import pytest
from PIL import Image

import anyratio
from anyratio import UsageError
from tests.support.scenes import contains_box, make_box_mask, make_noise

BOX = [20, 10, 100, 90]


@pytest.fixture
def photo(tmp_path):
    Image.fromarray(make_noise((300, 100))).save(path := tmp_path / "café.png")
    return path


def write_sidecar(photo, **corrections):
    photo.with_name(photo.name + ".anyratio.json").write_text(json.dumps(corrections))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_sidecar_applies_and_arguments_outrank_it(photo, encoding):
    photo.with_name("café.png.anyratio.json").write_text('{"focus": [80, 50]}', encoding)
    assert anyratio.fit(photo, "1:1").plan.box == (30, 0, 130, 100)
    assert anyratio.fit(photo, "1:1", focus=(200, 50)).plan.box == (150, 0, 250, 100)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"fokus": [1, 2]}', "fokus"),
        ('{"method": "zoom"}', "zoom"),
        ('{"focus": [9, 9], "focus": [5, 5]}', "twice"),
        ('{"targets": {"1:1": {}, "1/1": {}}}', "twice"),
        ('{"source_size": [0, 5]}', "source_size"),
        ('{"source_size": [30, 10], "focus": [80, 5]}', "outside"),
        ('{"version": 3}', "newer"),
        ("{", "line 1"),
        ("[]", "object"),
    ],
)
def test_sidecar_invalid_names_file_and_cause(photo, text, cause):
    photo.with_name("café.png.anyratio.json").write_text(text)
    with pytest.raises(UsageError, match=f"anyratio.json: .*{cause}"):
        anyratio.fit(photo, "1:1")


@pytest.mark.parametrize("stem", ["café", "café.PNG", "cafe\N{COMBINING ACUTE ACCENT}.png"])
def test_sidecar_name_variant_applies(photo, stem):
    photo.with_name(f"{stem}.anyratio.json").write_text('{"focus": [80, 50]}')
    assert anyratio.analyse(photo).focus == (80, 50)


def test_sidecar_dangling_link_is_reported(photo):
    photo.with_name("café.png.anyratio.json").symlink_to("missing.json")
    with pytest.raises(UsageError, match="broken link"):
        anyratio.analyse(photo)


def test_sidecar_point_outside_photo_names_corrections(photo):
    write_sidecar(photo, focus=[850, 50])
    with pytest.raises(UsageError, match=r"corrections saved beside the photo: focus 850,50"):
        anyratio.analyse(photo)


@pytest.mark.parametrize("extra", [{}, {"source_size": [300.0, 100.0]}])
def test_sidecar_unit_box_is_full_frame(photo, extra):
    write_sidecar(photo, keep=[0, 0, 1, 1], targets={"3:1": {"box": [0, 0, 1, 1]}}, **extra)
    scene = anyratio.analyse(photo)
    assert scene.overrides.keep == ((0, 0, 300, 100),)
    assert anyratio.make_plan(scene, "3:1").box == (0, 0, 300, 100)


def test_sidecar_ratio_box_applies_to_targets_without_their_own(photo):
    write_sidecar(photo, targets={"1:1": {"box": BOX}, "avatar": {"box": [0, 0, 50, 50]}})
    scene = anyratio.analyse(photo)
    for target in ("1:1", "2:2", "400x400", "square", "1:1@50w"):
        assert list(anyratio.make_plan(scene, target).box) == BOX
    assert anyratio.make_plan(scene, "avatar").box == (0, 0, 50, 50)
    assert anyratio.make_plan(scene, "2:1", "crop").box.size == (200, 100)


def test_sidecar_unknown_target_is_flagged_or_noted(photo):
    write_sidecar(photo, targets={"storry": {"method": "crop"}})
    scene, message = anyratio.analyse(photo), "correction for unknown target 'storry' not applied"
    assert message in anyratio.fit(scene, "story", "crop", enlarge=False).review
    assert message in anyratio.fit(scene, "1:1", "crop").notes


def test_sidecar_source_size_rescales_coordinates(photo):
    targets = {"1:1": {"box": BOX}}
    write_sidecar(photo, source_size=[300, 100], focus=[283, 1], keep=[BOX], targets=targets)
    Image.open(photo).resize((900, 300)).save(photo)
    scene, expected = anyratio.analyse(photo), (60, 30, 300, 270)
    assert (scene.focus, scene.overrides.keep) == ((849, 3), (expected,))
    assert anyratio.make_plan(scene, "1:1").box == expected


def test_sidecar_source_size_of_other_shape_is_refused(photo):
    write_sidecar(photo, source_size=[100, 300], focus=[50, 50])
    with pytest.raises(UsageError, match="source_size is 100x300"):
        anyratio.analyse(photo)


@pytest.mark.parametrize("load", [str, anyratio.analyse])
def test_mask_argument_outranks_saved_focus_and_box_with_notes(photo, load):
    write_sidecar(photo, focus=[20, 50], targets={"1:1": {"box": BOX}})
    subject = 220, 10, 290, 90
    result = anyratio.fit(load(photo), "1:1", "crop", subject=make_box_mask((300, 100), subject))
    assert contains_box(result.plan.box, subject)
    assert result.notes == [
        "saved crop box not applied: the run's hints outrank it",
        "saved focus not applied: the run's hints outrank it",
    ]
