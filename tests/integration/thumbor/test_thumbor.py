"""The detector inside a real thumbor, which has an environment of its own for its older Pillow."""

import io
import os
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

import anyratio
from tests.support.paths import ROOT
from tests.support.scenes import contains_box, load_sample
from tests.support.servers import thumbor

PROGRAM = Path(os.environ.get("THUMBOR", ROOT / ".venv-thumbor" / "bin" / "thumbor"))
pytestmark = pytest.mark.skipif(not PROGRAM.exists(), reason="`make test` installs thumbor")

FACE = (800 + 178, 70, 800 + 274, 169)  # the astronaut's, in the photo below


def tagged(upright, orientation):
    """As a camera stores it: turned, with a tag that turns it back."""
    marked = upright.copy()
    marked.getexif()[ExifTags.Base.Orientation] = {6: 8, 8: 6}.get(orientation, orientation)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return ImageOps.exif_transpose(marked), exif


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    wide = load_sample("grass.png").resize((1312, 512))
    wide.paste(load_sample("astronaut.png"), (800, 0))
    for orientation in range(1, 9):
        picture, exif = tagged(wide, orientation)
        picture.save(folder / f"{orientation}.jpg", exif=exif, quality=92)
    for mode, name in [("L", "grey.jpg"), ("CMYK", "cmyk.jpg"), ("P", "p.gif"), ("LA", "la.png")]:
        wide.convert(mode).save(folder / name)
    wide.resize((1, 1)).save(folder / "dot.png")
    return folder


@pytest.fixture(scope="module")
def site(photos):
    with thumbor(PROGRAM, photos, DETECTORS=["anyratio.thumbor"]) as client:
        yield client


def described(client, url):
    return client.get(f"/unsafe/meta/{url}").raise_for_status().json()["thumbor"]


def crop_box(client, url):
    (crop,) = (step for step in described(client, url)["operations"] if step["type"] == "crop")
    return [crop[side] for side in ("left", "top", "right", "bottom")]


@pytest.mark.parametrize("size", ["300x300", "180x320", "400x300"])
def test_smart_crops_hold_the_face_that_a_center_crop_loses(site, size):
    assert not contains_box(crop_box(site, f"{size}/1.jpg"), FACE)
    assert contains_box(crop_box(site, f"{size}/smart/1.jpg"), FACE)


def test_the_picture_itself_shows_the_face(site):
    answer = site.get("/unsafe/288x512/smart/1.jpg").raise_for_status()
    assert Image.open(io.BytesIO(answer.content)).size == (288, 512)
    assert len(anyratio.analyse(answer.content).main_faces) == 1


@pytest.mark.parametrize("orientation", range(1, 9))
def test_faces_are_found_upright_and_given_as_stored(site, photos, orientation):
    points = described(site, f"300x300/smart/{orientation}.jpg")["focal_points"]
    (face,) = (point for point in points if point["origin"] == "Face Detection")
    mark = Image.new("L", (1312, 512))
    mark.paste(255, FACE)
    stored = np.asarray(tagged(mark, orientation)[0])
    assert stored[face["y"], face["x"]]
    assert (face["width"] > face["height"]) == (orientation > 4)


@pytest.mark.parametrize("name", ["grey.jpg", "cmyk.jpg", "p.gif", "la.png"])
def test_every_mode_is_understood(site, name):
    assert contains_box(crop_box(site, f"300x300/smart/{name}"), FACE)


def test_a_single_pixel_is_no_error(site):
    assert site.get("/unsafe/30x20/smart/dot.png").status_code == 200


def test_a_focal_filter_outranks_the_detector(site):
    box = crop_box(site, "300x300/smart/filters:focal(50x100:250x300)/1.jpg")
    assert contains_box(box, (50, 100, 250, 300))


def test_a_site_that_turns_photos_and_stores_detections(photos, tmp_path):
    settings = {
        "DETECTORS": ["anyratio.thumbor"],
        "RESPECT_ORIENTATION": True,
        "ENGINE_THREADPOOL_SIZE": 2,
        "STORAGE": "thumbor.storages.file_storage",
        "FILE_STORAGE_ROOT_PATH": str(tmp_path),
    }
    with thumbor(PROGRAM, photos, **settings) as client:
        found = crop_box(client, "180x320/smart/6.jpg")
        assert contains_box(found, FACE)
        assert list(tmp_path.rglob("*.detectors.txt"))
        assert crop_box(client, "180x320/smart/6.jpg") == found
