"""Targets files and the built-in targets."""

import io

import pytest
from PIL import Image

import anyratio
from anyratio import UsageError
from tests.support.scenes import encode_sample, make_noise


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[targets]\na = { sise = "1:1" }', "targets.a: unknown key 'sise'"),
        ('[targets]\na = { size = "1:1", coverage = 85 }', "coverage"),
        ('[targets]\na = { size = "1:1", safe = [0.5, 0, 0.5, 0] }', "safe"),
        ('[targets]\na = { size = "1:1", background = "blur" }', "color"),
        ('[targets]\n"../a" = "1:1"', "name"),
        ('[sets]\na = ["stroy"]', "did you mean 'story'"),
        ("[targets]\na = 16:9", "line 2"),
        ("version = 3", "newer"),
    ],
)
def test_load_targets_invalid_file_names_entry_and_cause(tmp_path, text, cause):
    (tmp_path / "t.toml").write_text(text)
    with pytest.raises(UsageError, match=f"t.toml: .*{cause}"):
        anyratio.load_targets(tmp_path / "t.toml")


def test_load_targets_reads_every_documented_key(tmp_path):
    (tmp_path / "t.toml").write_text(
        """version = 2
        [targets.a]
        size = "200x100"
        safe = [0, 0.1, 0, 0.2]
        coverage = 0.5
        background = "White"
        srgb = true
        format = "jpg"
        max_bytes = "2kB"
        accepts = ["png"]"""
    )
    expected = anyratio.Target(
        "a", 2.0, (200, 100), (0, 0.1, 0, 0.2), 0.5, "white", True, "JPEG", 2000, ("PNG",)
    )
    assert anyratio.load_targets(tmp_path / "t.toml")["a"] == (expected,)


def test_load_targets_print_size_is_pixels_only_in_version_1(tmp_path):
    (path := tmp_path / "t.toml").write_text(text := '[targets]\na = "30x40"')
    assert anyratio.load_targets(path)["a"][0].size == (30, 40)
    path.write_text("version = 2\n" + text)
    with pytest.raises(UsageError, match="ambiguous"):
        anyratio.load_targets(path)


@pytest.mark.parametrize(
    ("source_format", "mode", "expected"),
    [
        ("AVIF", "RGB", "JPEG"),
        ("TIFF", "RGB", "JPEG"),
        ("WEBP", "RGBA", "PNG"),
        ("PNG", "RGB", "PNG"),
    ],
)
def test_social_targets_use_accepted_format(source_format, mode, expected):
    photo = Image.new(mode, (60, 40), (200, 90, 40, 128)[: len(mode)])
    scene = anyratio.analyse(encode_sample(photo, source_format))
    for target in anyratio.load_targets()["social"]:
        assert anyratio.fit(scene, target, "crop", enlarge=False).format == expected
    assert anyratio.fit(scene, "story", "crop", enlarge=False, format="webp").format == "WEBP"


def test_social_target_keeps_animation_with_note():
    first, second = (Image.new("RGB", (60, 40), color) for color in ("red", "blue"))
    data = encode_sample(first, "WEBP", save_all=True, append_images=[second], duration=50)
    result = anyratio.fit(data, "square", "crop", enlarge=False)
    assert (result.format, len(result.frames)) == ("WEBP", 2)
    assert "WEBP keeps the animation, but the target accepts only JPEG or PNG" in result.notes


def test_thumbnail_of_large_png_fits_two_megabytes():
    source = encode_sample(make_noise((1280, 720)), "PNG", compress_level=0)
    data = anyratio.fit(source, "thumbnail", "crop").encode()
    assert len(data) <= 2_000_000 < len(source)
    assert Image.open(io.BytesIO(data)).format == "JPEG"
