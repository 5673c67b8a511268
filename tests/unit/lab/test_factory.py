"""The factory's geometry, filters, splits and command, on the CPU route."""

import json
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from anyratio.core.errors import UsageError
from anyratio.core.geometry import Box
from anyratio.core.protocols import PaintJob
from anyratio.lab.factory import dataset, disguise, make, placement, splits, subjects, views
from anyratio.lab.factory.job import FactoryJob
from anyratio.lab.factory.recipe import Recipe
from anyratio.lab.factory.subjects import Detection, Subject
from tests.support.paths import ROOT
from tests.support.scenes import contains_box, load_sample, make_box_mask, make_noise

STORED = ROOT / "tests" / "data" / "training-set-1"

sizes = st.tuples(st.integers(1, 4000), st.integers(1, 4000))
rngs = st.integers(0, 2**32).map(np.random.default_rng)


@given(sizes, st.tuples(*[st.booleans()] * 4), rngs)
def test_the_label_lies_in_its_view_and_the_view_on_the_canvas(photo, flush, rng):
    canvas, label = placement.place(photo, 512, rng, flush)
    view = views.sample_view(canvas, label, rng)
    assert label.area and contains_box(view, label) and contains_box(Box.from_size(canvas), view)
    assert max(label.size) <= 0.9 * 512 and label.area <= 0.5 * 512**2
    assert abs(label.size[0] * photo[1] - label.size[1] * photo[0]) <= sum(photo)
    assert all(label[side] == Box.from_size(canvas)[side] for side in range(4) if flush[side])


@pytest.mark.parametrize("label", [Box(150, 190, 330, 310), Box(190, 150, 310, 330)])
def test_views_have_the_listed_shapes_and_flip_either_way(label):
    rng = np.random.default_rng(0)
    drawn = [views.sample_view((512, 512), label, rng) for _ in range(1000)]
    long = int(label.size[1] > label.size[0])
    along, across = np.array([(v.size[long], v.size[1 - long]) for v in drawn]).T
    flipped = across > along
    assert 0.1 < flipped.mean() < 0.25
    assert along[flipped].max() <= 198 and 350 < along.max() <= 360
    ratios = np.minimum(along, across) / np.maximum(along, across)
    listed = np.array([1, 4 / 5, 3 / 4, 5 / 7, 2 / 3] + [9 / 16] * (not long))
    errors = np.abs(ratios[:, None] - listed)
    assert errors.min(axis=1).max() < 0.005 and errors.min(axis=0).max() < 0.005
    assert 0.2 < np.mean([v.y0 in {0, label.y0} or v.y1 in {512, label.y1} for v in drawn]) < 0.4


@given(rngs)
def test_a_control_part_keeps_the_subject_whole_but_jammed_against_an_edge(rng):
    subject = Box(150, 100, 250, 200)
    part = placement.bad_part((400, 300), subject, rng)
    gaps = np.abs(np.subtract(subject, part)) / np.tile(part.size, 2)
    assert contains_box(part, subject) and contains_box(Box.from_size((400, 300)), part)
    assert 0 < gaps.min() < 0.09 and gaps.max() > 0.2


def test_a_photo_that_its_subject_fills_has_no_control_part():
    assert placement.bad_part((400, 300), Box(5, 5, 395, 295), np.random.default_rng(0)) is None


def test_the_disguise_moves_the_border_both_ways_and_spares_the_subject():
    label, subject = Box(60, 70, 140, 130), Box(90, 90, 110, 128)
    hole, barred = ~make_box_mask((200, 200), label), make_box_mask((200, 200), subject)
    canvas = make_noise((200, 200)) // 2 * ~hole[..., None]
    canvas[barred] = 255
    job = PaintJob(canvas, hole, barred, label, canvas, 0)
    moved = [disguise.move_border(job, subject, np.random.default_rng(n)) for n in range(40)]
    for each in moved:
        assert np.array_equal((each.canvas == 255).all(axis=2), barred)
        assert not each.hole[barred].any() and each.barred[barred].all()
    offsets = np.array([each.inner[0] - label.x0 for each in moved])
    assert offsets.min() < -20 and offsets.max() > 5 and np.mean(offsets == 0) < 0.1
    assert any(each.hole[80:120, 80:120].any() for each in moved)


def cat(*box):
    return Detection(Box(*box), "cat")


PERSON, CAR = Detection(Box(20, 20, 60, 90), "person"), Detection(Box(20, 20, 60, 60), "car")


@pytest.mark.parametrize(
    ("found", "faces", "reason"),
    [
        ([cat(20, 20, 60, 60)], [], None),
        ([Detection(Box(20, 20, 60, 60), "dog")], [], "no subject"),
        ([cat(20, 20, 60, 60)] * 5, [], None),
        ([cat(20, 20, 60, 60)] * 6, [], "too many subjects"),
        ([cat(20, 20, 60, 29)], [], "the subject is too small"),
        ([cat(0, 0, 90, 90)], [], "the subject is too large"),
        ([cat(80, 20, 100, 60)], [], "the subject map misses it"),
        ([PERSON], [Box(30, 20, 50, 40)], None),
        ([PERSON], [Box(70, 20, 90, 40)], "no head and shoulders"),
        ([PERSON], [Box(20, 30, 60, 85)], "no head and shoulders"),
        ([CAR, Detection(Box(19, 20, 61, 60), "truck")], [], None),
        ([CAR, Detection(Box(50, 0, 100, 90), "bus")], [], "the car is not the largest object"),
    ],
)
def test_the_subject_filter(found, faces, reason):
    subject = make_box_mask((100, 100), (0, 0, 80, 100)).astype(np.float32)
    classes = ["car", "cat", "person"]
    assert subjects.named_subject(subject, found, classes, faces).rejected == reason


def test_the_subject_is_the_largest_instance_with_the_map_cut_to_it():
    found = [cat(0, 0, 20, 20), cat(50, 40, 90, 80)]
    subject = subjects.named_subject(np.ones((100, 100), np.float32), found, ["cat"], [])
    assert np.array_equal(subject.mask, make_box_mask((100, 100), (50, 40, 90, 80)))


def test_an_unnamed_subject_is_all_of_the_map_but_its_specks():
    subject = make_box_mask((100, 100), (10, 20, 30, 60), (50, 30, 70, 70), (95, 95, 97, 97))
    assert subjects.unnamed_subject(subject.astype(np.float32), own=False).box == (10, 20, 70, 70)


SAME = Box(42, 40, 60, 62)


@pytest.mark.parametrize(
    ("found", "reason"),
    [
        ([SAME], None),
        ([], "the subject is lost"),
        ([Box(55, 40, 75, 60)], "the subject is lost"),
        ([SAME, Box(0, 0, 10, 10)], None),
        ([SAME, Box(0, 0, 11, 10)], "another subject outside the frame"),
        ([SAME, Box(60, 30, 75, 70)], None),
        ([SAME, Box(60, 30, 81, 70)], "a subject of twice the size"),
    ],
)
def test_the_extra_subject_filter(found, reason):
    everywhere = np.ones((100, 100), np.float32)
    placed = Subject(Box(40, 40, 60, 60), "cat", everywhere, None)
    seen = subjects.subject_on_canvas(everywhere, found, placed, Box(30, 30, 80, 70), known=False)
    assert seen.rejected == reason
    if reason is None:
        assert seen.box == SAME and np.array_equal(seen.mask, make_box_mask((100, 100), SAME))


def test_copies_of_a_photo_share_a_split_and_other_photos_keep_theirs(tmp_path):
    photo = load_sample("chelsea.png")
    photo.resize((200, 133)).save(tmp_path / "copy.jpg", quality=40)
    pictures = [photo, Image.open(tmp_path / "copy.jpg"), ImageOps.mirror(photo)]
    pictures += [load_sample("coffee.png"), load_sample("astronaut.png")]
    prints = [splits.fingerprint(np.asarray(picture)) for picture in pictures]
    settled = splits.keep_duplicates_together(["train", "val", "test", "train", "val"], prints)
    assert settled == ["test", "test", "test", "train", "val"]


def test_splits_are_eighty_ten_ten():
    drawn = [splits.draw_split(str(number)) for number in range(3000)]
    assert [round(drawn.count(split) / 300) for split in splits.SPLITS] == [8, 1, 1]


SUBJECT = Box(60, 30, 100, 90)


@pytest.fixture
def photos(tmp_path):
    """Textured photos with a red subject, and their masks beside the folder."""
    for number in range(8):
        name = f"by-{number % 2}/{number}.png"
        pixels = np.array(Image.fromarray(make_noise((16, 12), number) // 2).resize((160, 120)))
        pixels[SUBJECT.slices] = (255, 0, 0)
        for folder, values in (("photos", pixels), ("masks", make_box_mask((160, 120), SUBJECT))):
            (tmp_path / folder / name).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(values).save(tmp_path / folder / name)
    return tmp_path / "photos"


def paint_blue(job, caption):
    return np.where(job.hole[..., None], np.uint8([0, 0, 255]), job.canvas)


def made(photos, out, painter=paint_blue, **settings):
    """Run the job in this process; return the set's canvases."""
    recipe = Recipe(**{"side": 128, "canvases": 1, **settings})
    job = FactoryJob(recipe, photos, photos.with_name("masks"), painter=painter)
    out.mkdir()
    (out / dataset.RECIPE_NAME).write_text('{"version": 1, "recipe": {}}')
    for path in photos.rglob("*.png"):
        for ending, data in job(path).outputs[0].files.items():
            (out / (path.stem + ending)).write_bytes(data)
    return dataset.read_canvases(out, filters=())


def test_the_label_is_the_photo_and_the_mask_its_subject(photos, tmp_path):
    canvases = made(photos, tmp_path / "set", disguise=False)
    assert len(canvases) == 8
    for canvas in canvases:
        red, _, blue = np.moveaxis(np.asarray(Image.open(canvas.image), int), 2, 0)
        mask = np.asarray(Image.open(canvas.mask)) > 127
        assert subjects.bounds(red + 255 - blue > 100) == pytest.approx(canvas.label, abs=2)
        assert subjects.bounds(red > 180) == pytest.approx(canvas.subject, abs=2)
        assert subjects.bounds(mask) == pytest.approx(canvas.subject, abs=1)


def test_a_subject_that_runs_off_the_photo_runs_off_the_canvas(photos, tmp_path):
    for mask in (tmp_path / "masks").rglob("*.png"):
        Image.fromarray(make_box_mask((160, 120), (60, 30, 100, 120))).save(mask)
    assert {canvas.label.y1 for canvas in made(photos, tmp_path / "set")} == {128}


def test_the_cpu_route_detects_once_for_each_photo(tmp_path):
    load_sample("astronaut.png").resize((200, 200)).save(tmp_path / "a.png")
    calls = []

    def detect(rgb):
        calls.append(rgb.shape)
        return [Detection(Box(20, 10, 150, 190), "person")]

    recipe = Recipe(side=128, canvases=2, classes=("person",))
    job = FactoryJob(recipe, tmp_path, detector=detect, painter=paint_blue)
    record = json.loads(job(tmp_path / "a.png").outputs[0].files[dataset.RECORD_ENDING])
    assert (record["class"], len(record["canvases"]), calls) == ("person", 2, [(200, 200, 3)])


def test_the_seed_changes_canvases_but_not_splits(photos, tmp_path):
    first, second = (made(photos, tmp_path / str(seed), seed=seed) for seed in (0, 1))
    assert [c.split for c in first] == [c.split for c in second]
    assert not {c.digest for c in first} & {c.digest for c in second}


def test_a_control_set_has_only_the_held_out_photos(photos, tmp_path):
    (photos / "by-1").rename(photos / "by-4")  # a name that draws a held-out split
    (tmp_path / "masks/by-1").rename(tmp_path / "masks/by-4")
    whole = made(photos, tmp_path / "set", split_by_folder=True)
    control = made(photos, tmp_path / "control", split_by_folder=True, control=True)
    held_out = {canvas.source for canvas in whole if canvas.split != "train"}
    assert {c.source for c in control} == held_out == {f"by-4/{n}.png" for n in (1, 3, 5, 7)}


def test_a_file_that_is_there_twice_counts_once(photos, tmp_path):
    for folder in (photos, tmp_path / "masks"):
        (folder / "by-1/1.png").write_bytes((folder / "by-0/0.png").read_bytes())
    assert len(made(photos, tmp_path / "set")) == 7


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("[!.]*.*")}


def test_a_killed_run_resumes_to_the_same_set(photos, tmp_path, command):
    options = ["lab", "factory", "photos", "--masks", "masks", "--side", "128", "--canvases", "2"]
    call = [sys.executable, "-m", "anyratio", *options, "-o", "killed", "--workers", "1"]
    with subprocess.Popen(call, cwd=tmp_path) as process:
        while not (early := list(dataset.record_files(tmp_path / "killed"))):
            assert process.poll() is None or any(dataset.record_files(tmp_path / "killed"))
            time.sleep(0.01)
        process.kill()
    written = early[0].stat().st_mtime_ns
    assert all(c.mask.exists() for c in dataset.read_canvases(tmp_path / "killed", filters=()))

    resumed = command(*options, "-o", "killed")
    assert resumed.returncode == 0 and "of 16 canvases" in resumed.stdout
    assert early[0].stat().st_mtime_ns == written
    unbroken = made(photos, tmp_path / "unbroken", FactoryJob.painter, canvases=2)
    canvases = dataset.read_canvases(tmp_path / "killed", filters=())
    assert [c.image.read_bytes() for c in canvases] == [c.image.read_bytes() for c in unbroken]
    assert Image.open(tmp_path / "killed" / dataset.SHEET_NAME).width > 200

    before = contents(tmp_path / "killed")
    assert "8 were done already" in command(*options, "-o", "killed").stderr
    refused = command(*options, "-o", "killed", "--seed", "3")
    assert refused.returncode == 2 and "was made with seed 0" in refused.stderr
    assert contents(tmp_path / "killed") == before


def test_failed_and_rejected_photos_are_reported_and_the_rest_is_made(photos, tmp_path, command):
    (photos / "by-0/0.png").write_bytes(b"not a picture")
    (tmp_path / "masks/by-0/2.png").unlink()
    Image.new("L", (160, 120), 255).save(tmp_path / "masks/by-0/4.png")
    (tmp_path / "masks").rename(photos / "masks")
    done = command(
        "lab", "factory", "photos", "-o", "set", "--masks", "photos/masks", "--canvases", "1"
    )
    assert done.returncode == 1 and "2 photos failed" in done.stdout
    assert "0.png: not a" in done.stderr and "2.png, is missing" in done.stderr
    assert "rejected 1 photos.\n  1: the subject is too large" in done.stdout
    assert len(dataset.read_canvases(tmp_path / "set", filters=())) == 5


def test_a_folder_that_holds_other_files_is_left_alone(photos):
    before = contents(photos)
    with pytest.raises(UsageError, match="a folder of its own"):
        make.make(FactoryJob(Recipe(), photos / "by-0"), photos)
    assert contents(photos) == before


def test_a_folder_without_photos_is_refused(tmp_path):
    with pytest.raises(UsageError, match="no photos"):
        make.make(FactoryJob(Recipe(), tmp_path), tmp_path / "set")
    assert not (tmp_path / "set").exists()


def test_a_version_1_set_opens_and_its_filters_switch_off():
    def names(*split, **options):
        return [canvas.image.stem for canvas in dataset.read_canvases(STORED, *split, **options)]

    assert names() == ["a_0", "b_0"]
    assert names(filters=["subject", "quality"]) == ["a_0", "a_1", "b_0"]
    assert names(filters=["subject"]) == ["a_0", "a_1", "a_2", "b_0"]
    assert names(filters=[]) == ["a_0", "a_1", "a_2", "b_0", "c_0"]
    assert (names("val"), names(classes=["cat"]), names(photos=1)) == (["b_0"], ["a_0"], ["a_0"])
    first = dataset.read_canvases(STORED)[0]
    assert replace(first, image=None, mask=None) == dataset.Canvas(
        None,
        None,
        (64, 64),
        (8, 8, 48, 38),
        (20, 12, 36, 30),
        "a",
        "a.jpg",
        "cat",
        "train",
        {},
        "a0",
    )
    with pytest.raises(UsageError, match="unknown filter 'blur'"):
        names(filters=["blur"])


@pytest.mark.parametrize(
    ("text", "cause"), [("{", "a.canvases.json"), (json.dumps({"version": 2}), "newer anyratio")]
)
def test_a_damaged_or_newer_record_is_named(tmp_path, text, cause):
    (tmp_path / dataset.RECIPE_NAME).write_bytes((STORED / dataset.RECIPE_NAME).read_bytes())
    (tmp_path / "a.canvases.json").write_text(text)
    with pytest.raises(UsageError, match=cause):
        dataset.read_canvases(tmp_path)
