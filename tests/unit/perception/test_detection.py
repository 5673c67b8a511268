"""Decoding of detection grids."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from anyratio.perception.classes import CLASS_NAMES, MIRRORED_KEYPOINTS
from anyratio.perception.detection import decode_grid, mirror_grid
from anyratio.perception.instances import build_detections
from anyratio.perception.preprocess import mirror_boxes


def make_outputs():
    outputs = {
        "objects": np.zeros((135, 16, 16), np.float32),
        "heads": np.zeros((15, 32, 32), np.float32),
        "keypoints": np.full((17, 32, 32), -9, np.float32),
    }
    outputs["objects"][:80] = outputs["heads"][:2] = -9
    return outputs


def add_instance(outputs, label, box, keypoints=()):
    """Encode one instance in the cell under its center; ``keypoints`` are the visible ones."""
    index = CLASS_NAMES.index(label)
    grid, count = (outputs["objects"], 80) if index < 80 else (outputs["heads"], 2)
    center, size = np.add(box[:2], box[2:]) / 2, np.subtract(box[2:], box[:2])
    column, row = (center * grid.shape[-1]).astype(int)
    cell = grid[:, row, column]
    cell[index % 80] = 2
    cell[count : count + 2] = center * grid.shape[-1] - (column, row) - 0.5
    cell[count + 2 : count + 4] = np.log(size * grid.shape[-1])
    encoded = cell[count + 4 :].reshape(-1, 3)
    encoded[:, 2] = -9
    for target, point in zip(encoded, keypoints, strict=False):
        target[:] = *((point - center) / size), 9


def test_build_detections_empty_grids_give_none():
    assert len(build_detections(make_outputs())) == 0


def test_build_detections_links_heads_to_bodies_of_their_kind():
    outputs = make_outputs()
    add_instance(outputs, "horse", (0.0, 0.05, 0.95, 0.95))
    add_instance(outputs, "person", (0.1, 0.1, 0.5, 0.8), [(0.4, 0.2)] * 3)
    add_instance(outputs, "person", (0.3, 0.1, 0.7, 0.8), [(0.6, 0.2)] * 3)
    add_instance(outputs, "head", (0.35, 0.12, 0.45, 0.28), [(0.4, 0.22), (0.42, 0.18)])
    add_instance(outputs, "animal head", (0.32, 0.5, 0.48, 0.7))
    detections = build_detections(outputs)
    labels = detections.labels.tolist()
    head, animal_head = labels.index("head"), labels.index("animal head")
    assert detections.boxes[detections.parents[head]] == pytest.approx([0.1, 0.1, 0.5, 0.8])
    assert labels[detections.parents[animal_head]] == "horse"
    keypoints = list(detections)[head].keypoints
    assert keypoints.keys() == {"nose", "left_eye"}
    assert keypoints["left_eye"] == pytest.approx((0.42, 0.18))


def test_build_detections_moves_keypoint_to_heatmap_peak():
    outputs = make_outputs()
    add_instance(outputs, "person", (0.2, 0.1, 0.8, 0.9), [(0.45, 0.25)])
    outputs["keypoints"][0, 6, 16] = outputs["keypoints"][0, 28, 3] = 3
    (person,) = build_detections(outputs)
    assert person.keypoints["nose"] == pytest.approx((16.5 / 32, 6.5 / 32), abs=0.005)


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.integers(0, 2**16), st.integers(1, 9), st.integers(1, 9), st.booleans())
def test_mirror_grid_decodes_to_mirrored_instances(seed, row_count, column_count, can_nest):
    grid = np.random.default_rng(seed).normal(size=(15, row_count, column_count)).astype("f")
    direct, mirrored = (
        decode_grid(values, 2, 0.6, can_nest=can_nest) for values in (grid, mirror_grid(grid, 2))
    )
    np.testing.assert_allclose(mirrored.boxes, mirror_boxes(direct.boxes), atol=1e-5)
    expected = direct.keypoints[:, list(MIRRORED_KEYPOINTS[:3])] * (-1, 1, 1) + (1, 0, 0)
    np.testing.assert_allclose(mirrored.keypoints, expected, atol=1e-4)
