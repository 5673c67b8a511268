"""Scene: pickling, and the separation of analysis from overrides."""

import pickle
from types import SimpleNamespace

import numpy as np
import pytest

import anyratio
from tests.support.scenes import encode_sample, load_sample, make_box_mask, make_scene

SIZE = (300, 200)
FACES = [(30, 40, 80, 100), (200, 40, 250, 100)]


@pytest.mark.parametrize("source_type", ["image", "bytes", "path"])
def test_scene_pickle_round_trip_gives_same_result(source_type, tmp_path):
    image, path = load_sample("astronaut.png"), tmp_path / "photo.jpg"
    path.write_bytes(encode_sample(image, "JPEG"))
    source = {"image": image, "bytes": path.read_bytes(), "path": path}[source_type]
    scene = anyratio.analyse(source, keep=(100, 50, 300, 250))
    expected = anyratio.fit(scene, "3:2", zoom=True)
    actual = anyratio.fit(pickle.loads(pickle.dumps(scene)), "3:2", zoom=True)
    assert actual.plan == expected.plan
    assert np.array_equal(actual.image, expected.image)


def test_scene_overrides_rerun_cropper_only_for_new_mask():
    subject_maps = []

    def propose_crop(rgb, subject):
        subject_maps.append(subject)
        return SimpleNamespace(box=np.array([0, 0, 1, 1]), scores=lambda boxes: boxes[:, 0])

    scene = anyratio.analyse(make_scene(SIZE, FACES), cropper=propose_crop)
    for hints in ({}, {"focus": (50, 50)}, {"keep": FACES[0]}):
        anyratio.make_plan(scene, "1:1", zoom=True, **hints)
    assert len(subject_maps) == 1
    anyratio.make_plan(scene, "1:1", zoom=True, subject=make_box_mask(SIZE, FACES[0]))
    assert len(subject_maps) == 2


def test_scene_user_mask_filters_faces_and_leaves_original_unchanged():
    scene = make_scene(SIZE, FACES, FACES)
    masked = anyratio.analyse(scene, subject=make_box_mask(SIZE, FACES[1]))
    assert (masked.faces, scene.faces) == (FACES[1:], FACES)
    assert masked.analysis is scene.analysis
