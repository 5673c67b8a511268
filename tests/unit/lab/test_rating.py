"""Rating sheets and their tally. Every answer here is made up by the test."""

import json
import re
import subprocess
import sys

import numpy as np
import pytest
import typer
from PIL import ExifTags, Image, PngImagePlugin
from typer.testing import CliRunner

from anyratio.core.errors import PhotoError, UsageError
from anyratio.lab.rating import tally, write_sheet
from anyratio.lab.rating.commands import rating_sheet, rating_tally
from anyratio.lab.rating.matching import match

# Each method paints in its own primary, so a made-up rater can tell them apart by sight alone.
COLORS = {"quokka": (255, 0, 0), "narwhal": (0, 255, 0), "axolotl": (0, 0, 255)}


def picture(path, color="grey", size=(64, 2), **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", size, color).save(path, **options)


def study(folder, photos=("cat",), targets=("9x16",), criteria="prunerepaint", seed=0):
    for photo in photos:
        picture(folder / "originals" / f"{photo}.jpg")
        for method, color in COLORS.items():
            for target in targets:
                picture(folder / method / f"{photo}_{target}.png", color)
    return sheet_for(folder, criteria=criteria, seed=seed)


def sheet_for(folder, out="out", criteria="prunerepaint", seed=0):
    methods = {method: folder / method for method in COLORS}
    return write_sheet(folder / "originals", methods, folder / out, criteria, seed)


def numbered(count):
    return [f"photo{n}" for n in range(count)]


def page_data(sheet):
    html = sheet.page.read_text(encoding="utf-8")
    return json.loads(re.search(r'type="application/json">(.*?)</script', html)[1])


def method_seen(sheet, name):
    with Image.open(sheet.page.parent / "pictures" / f"{name}.jpg") as shown:
        return list(COLORS)[np.argmax(shown.getpixel((0, 0)))]


def rate(sheet, rater, judge):
    """Answer from the raters' folder alone; ``judge(title, method, criterion)`` may give None."""
    data, ratings = page_data(sheet), {}
    for item in data["items"]:
        for name in item["pictures"][1:]:
            method = method_seen(sheet, name)
            criteria = [criterion["name"] for criterion in data["rubric"]["criteria"]]
            given = {criterion: judge(item["title"], method, criterion) for criterion in criteria}
            ratings[name] = {c: value for c, value in given.items() if value is not None}
    path = sheet.key.with_name(f"answers-{rater}.json")
    answers = {"version": data["version"], "sheet": data["sheet"], "rater": rater}
    path.write_text(json.dumps(answers | {"ratings": ratings}))
    return path


def matched(folder, names):
    for name in names.split():
        picture(folder / name)
    comparisons, left_out = match(folder / "in", {"a": folder / "a", "b": folder / "b"})
    found = {(c.photo, c.target): [path.name for path in c.results.values()] for c in comparisons}
    return found, left_out


def test_results_match_by_relative_stem_and_target(tmp_path):
    found, left_out = matched(
        tmp_path,
        "in/cat.jpg a/cat_9x16.jpg b/cat_9x16.png a/cat_1.91x1.jpg b/cat_1.91x1.jpg "
        "a/cat_9x16_invented.png a/cat_free.jpg "
        "in/cat_2.jpg a/cat_2_9x16.jpg b/cat_2.png "
        "in/x/cat.PNG a/x/cat.jpg b/x/cat.jpg "
        "in/dog.jpg in/.hidden.jpg",
    )
    assert found == {
        ("cat", "9x16"): ["cat_9x16.jpg", "cat_9x16.png"],
        ("cat", "1.91x1"): ["cat_1.91x1.jpg", "cat_1.91x1.jpg"],
        ("cat_2", "9x16"): ["cat_2_9x16.jpg", "cat_2.png"],
        ("x/cat", ""): ["cat.jpg", "cat.jpg"],
    }
    assert left_out == ["cat free: no result from b", "dog: no result from a, b"]


def test_any_format_and_any_built_in_target_match(tmp_path):
    found, left_out = matched(
        tmp_path, "in/cat.jfif a/cat_story.avif b/cat_story.jpg a/cat_1x1_80w.jpg b/cat_1x1_80w.jpg"
    )
    assert (list(found), left_out) == ([("cat", "1x1_80w"), ("cat", "story")], [])


def test_a_result_without_a_target_is_not_guessed_among_several(tmp_path):
    found, left_out = matched(tmp_path, "in/cat.jpg a/cat_9x16.jpg a/cat_1x1.jpg b/cat.jpg")
    assert (found, len(left_out)) == ({}, 2)


def test_results_inside_the_originals_folder_are_not_originals(tmp_path):
    picture(tmp_path / "cat.jpg")
    picture(tmp_path / "fitted" / "cat_1x1.jpg")
    comparisons, left_out = match(tmp_path, {"untouched": tmp_path, "fit": tmp_path / "fitted"})
    assert ([c.photo for c in comparisons], left_out) == (["cat"], [])


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ("in/cat.jpg in/cat.png a/cat.jpg b/cat.jpg", "same picture"),
        ("in/cat.jpg a/cat_1x1.jpg a/cat_1x1.png b/cat.jpg", "same picture"),
        ("in/cat.jpg in/cat_1x1.jpg a/cat_1x1.jpg b/cat.jpg", "could be a result for"),
        ("in/cat.jpg a/cat.jpg", "is not a folder"),
    ],
)
def test_unclear_folders_are_refused(tmp_path, names, message):
    with pytest.raises(UsageError, match=message):
        matched(tmp_path, names)


def test_nothing_that_raters_get_names_a_method(tmp_path):
    exif, text = Image.Exif(), PngImagePlugin.PngInfo()
    exif.update({ExifTags.Base.Software: "quokka", ExifTags.Base.Orientation: 6})
    text.add_text("comment", "narwhal")
    picture(tmp_path / "originals/cat.jpg")
    picture(tmp_path / "quokka/cat.jpg", size=(64, 16), exif=exif, comment="quokka", xmp=b"quokka")
    picture(tmp_path / "narwhal/cat.png", size=(300, 1200), pnginfo=text)
    (tmp_path / "axolotl").mkdir()
    Image.new("RGBA", (4, 16)).save(tmp_path / "axolotl/cat.webp", xmp=b"axolotl")

    sheet = sheet_for(tmp_path)
    given = [path for path in sheet.page.parent.rglob("*") if path.is_file()]
    assert len(given) == 5
    assert sheet.key not in given
    for path in given:
        content = str(path.relative_to(tmp_path)).encode() + path.read_bytes()
        assert not any(method.encode() in content for method in COLORS)
    for name in page_data(sheet)["items"][0]["pictures"][1:]:
        with Image.open(sheet.page.parent / "pictures" / f"{name}.jpg") as shown:
            assert (shown.format, shown.size) == ("JPEG", (256, 1024))


def test_each_item_is_shuffled_anew_and_the_seed_repeats_it(tmp_path):
    def orders(sheet):
        items = page_data(sheet)["items"]
        return [tuple(method_seen(sheet, name) for name in i["pictures"][1:]) for i in items]

    first = study(tmp_path, numbered(12))
    again, other = sheet_for(tmp_path, "again"), sheet_for(tmp_path, "other", seed=1)
    assert len(set(orders(first))) > 3
    assert orders(first) == orders(again) != orders(other)
    assert page_data(first)["sheet"] == page_data(again)["sheet"] != page_data(other)["sheet"]


@pytest.mark.skipif(sys.platform == "win32", reason="Windows forbids these file names")
def test_a_file_name_stays_text(tmp_path):
    name = '<b>tom & "j\u00e9rry"<!--</script>{{data}}'
    sheet = study(tmp_path, [name])
    assert page_data(sheet)["items"][0]["title"] == f"{name} 9x16"
    assert "<b>" not in sheet.page.read_text(encoding="utf-8")


def test_a_key_is_never_replaced(tmp_path):
    sheet = study(tmp_path)
    key = sheet.key.read_bytes()
    sheet.page.parent.rename(tmp_path / "sent")
    with pytest.raises(UsageError, match=r"key\.json exists"):
        sheet_for(tmp_path, seed=1)
    assert sheet.key.read_bytes() == key


def test_a_damaged_picture_is_named_and_leaves_nothing_behind(tmp_path):
    study(tmp_path)
    (tmp_path / "narwhal/cat_9x16.png").write_bytes(b"not a picture")
    with pytest.raises(PhotoError, match=r"cat_9x16\.png"):
        sheet_for(tmp_path, "second")
    assert not list((tmp_path / "second").iterdir())


def test_a_sheet_needs_known_criteria_and_something_to_rate(tmp_path):
    with pytest.raises(UsageError, match="prunerepaint, gencrop"):
        study(tmp_path, criteria="taste")
    (tmp_path / "narwhal/cat_9x16.png").unlink()
    with pytest.raises(UsageError, match="no result from narwhal"):
        sheet_for(tmp_path)


def test_the_tally_gives_each_method_the_answers_for_its_pictures(tmp_path):
    sheet = study(tmp_path, numbered(3), targets=("9x16", "1x1"))
    usual = {"quokka": 3, "narwhal": 1, "axolotl": 0}
    answers = [
        rate(sheet, "a", lambda _, method, criterion: usual[method]),
        rate(sheet, "b", lambda _, method, c: 2 if c == "smoothness" else usual[method]),
    ]
    result = tally(sheet.key, answers)
    assert (result.raters, result.photos, result.finished, result.unfinished) == (2, 3, 12, 0)
    assert {method: s["aesthetics"].mean for method, s in result.scores.items()} == usual
    quokka = result.scores["quokka"]
    assert (quokka["smoothness"].mean, quokka["smoothness"].counts) == (2.5, [0, 0, 6, 6])
    assert (quokka["average"].mean, quokka["average"].counts) == (2.875, [0, 0, 6, 42])
    assert result == tally(sheet.key, answers[::-1])


def test_an_unfinished_item_counts_for_no_method(tmp_path):
    def judge(title, method, criterion):
        if title.startswith("photo0"):
            return None if (method, criterion) == ("narwhal", "aesthetics") else 0
        return 3

    sheet = study(tmp_path, numbered(3))
    idle = rate(sheet, "idle", lambda *_: None)
    result = tally(sheet.key, [rate(sheet, "a", judge), idle])
    assert (result.raters, result.photos, result.finished, result.unfinished) == (1, 2, 2, 4)
    assert result.scores["quokka"]["completeness"].counts == [0, 0, 0, 2]
    with pytest.raises(UsageError, match="nothing to tally"):
        tally(sheet.key, [idle])


@pytest.mark.parametrize(("raters", "targets"), [(1, ["1x1"]), (4, ["1x1", "9x16"])])
def test_intervals_are_jeffreys_and_repeats_of_a_photo_do_not_narrow_them(
    tmp_path, raters, targets
):
    def judge(title, method, criterion):
        return int(method == "quokka" and title < "photo5")

    sheet = study(tmp_path, numbered(10), targets, criteria="gencrop")
    scores = tally(sheet.key, [rate(sheet, str(n), judge) for n in range(raters)]).scores
    half, none = scores["quokka"]["subject_cut"], scores["narwhal"]["subject_cut"]
    # Quantiles of Beta(5.5, 5.5) and Beta(0.5, 10.5).
    assert (half.low, half.mean, half.high) == pytest.approx((0.224, 0.5, 0.776), abs=0.012)
    assert (none.low, none.mean, none.high) == pytest.approx((0, 0, 0.217), abs=0.012)


def test_raters_who_disagree_widen_the_interval(tmp_path):
    def judge(rater):
        return lambda _, method, criterion: 3 * rater if method == "quokka" else 1 + rater

    sheet = study(tmp_path, numbered(10))
    scores = tally(sheet.key, [rate(sheet, str(n), judge(n)) for n in (0, 1)]).scores
    apart, close = scores["quokka"]["average"], scores["narwhal"]["average"]
    assert apart.mean == close.mean == 1.5
    assert apart.high - apart.low > 2 * (close.high - close.low)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ({"sheet": "0123"}, "answers sheet 0123"),
        ({"version": 2}, "needs a newer anyratio"),
        ({"ratings": None}, "not a valid answers file"),
        ({"ratings": {"1-1": 3}}, "not a valid answers file"),
        ({"ratings": {"1-0": {"aesthetics": 1}}}, "no picture '1-0'"),
        ({"ratings": {"1-1": {"charm": 1}}}, "no criterion 'charm'"),
        *[({"ratings": {"1-1": {"aesthetics": v}}}, "off the scale") for v in (4, -1, 1.5, True)],
        (b'{"version": 1, "she', "not a valid answers file"),
        (b"\xff\xd8\xff", "not a valid answers file"),
        (b"[]", "not a valid answers file"),
    ],
)
def test_damaged_or_foreign_answers_are_refused_by_name(tmp_path, damage, message):
    sheet = study(tmp_path)
    path = rate(sheet, "a", lambda *_: 1)
    if isinstance(damage, dict):
        damage = json.dumps(json.loads(path.read_text()) | damage).encode()
    path.write_bytes(damage)
    with pytest.raises(UsageError, match=message) as caught:
        tally(sheet.key, [path])
    assert str(path) in str(caught.value)


def test_a_rater_counts_once(tmp_path):
    sheet = study(tmp_path)
    earlier = rate(sheet, "a", lambda *_: 1).rename(tmp_path / "earlier.json")
    with pytest.raises(UsageError, match=r"earlier\.json and .* same rater"):
        tally(sheet.key, [earlier, rate(sheet, "a", lambda *_: 2)])


def test_a_wrong_key_is_refused(tmp_path):
    sheet = study(tmp_path)
    answers = rate(sheet, "a", lambda *_: 1)
    with pytest.raises(UsageError, match="cannot read the key"):
        tally(tmp_path / "absent.json", [answers])
    with pytest.raises(UsageError, match="not a valid key"):
        tally(answers, [sheet.key])
    sheet.key.write_text(sheet.key.read_text().replace("quokka", "narwhal", 1))
    with pytest.raises(UsageError, match="each method once"):
        tally(sheet.key, [answers])


def run(command, *arguments):
    app = typer.Typer()
    app.command()(command)
    return CliRunner().invoke(
        app, [str(argument) for argument in arguments], catch_exceptions=False
    )


def test_the_commands_write_a_sheet_and_tally_it(tmp_path):
    sheet = study(tmp_path, criteria="gencrop", seed=5)
    answers = rate(sheet, "a", lambda _, method, criterion: int(method == "narwhal"))
    picture(tmp_path / "originals/dog.jpg")
    methods = [f"--method={method}={tmp_path / method}" for method in COLORS]
    options = ["-o", tmp_path / "cli", "--criteria", "gencrop", "--seed", 5]
    assert "Left out dog" in run(rating_sheet, tmp_path / "originals", *methods, *options).stderr

    key = tmp_path / "cli/key.json"
    assert re.search(r"narwhal +imbalance +1\.00 ", run(rating_tally, key, answers).stdout)
    printed = json.loads(run(rating_tally, key, answers, "--json").stdout)
    assert printed["scores"]["quokka"]["imbalance"]["counts"] == [1, 0]


@pytest.mark.parametrize(
    ("methods", "message"), [(["a"], "NAME=FOLDER"), (["a=x", "a=y"], "twice")]
)
def test_methods_need_distinct_names(tmp_path, methods, message):
    with pytest.raises(UsageError, match=message):
        run(rating_sheet, tmp_path, *[f"--method={pair}" for pair in methods], "-o", tmp_path)


def test_the_commands_import_lightly_and_rating_needs_no_torch():
    script = (
        "import sys, anyratio.lab.rating.commands;"
        "assert 'anyratio.lab.rating.sheet' not in sys.modules;"
        "from anyratio.lab.rating import tally, write_sheet; assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
