"""The Detections container."""

import numpy as np
import pytest

from anyratio import ModelError
from anyratio.core.detections import Detections


@pytest.fixture
def detections():
    """A dog, and a person with a head that has a nose keypoint, in fractions."""
    keypoints = np.full((3, 17, 2), np.nan)
    keypoints[2, 0] = 0.75, 0.25
    return Detections.from_boxes(
        ["dog", "person", "head"],
        [(-0.1, 0.5, 0.3, 1), (0.5, 0, 1, 1), (0.7, 0.1, 0.8, 0.3)],
        [0.9, 0.8, 0.7],
        keypoints=keypoints,
        parents=[-1, -1, 1],
    )


def test_convert_to_pixels_scales_and_clips(detections):
    dog, _, head = detections.convert_to_pixels((200, 100))
    assert dog == ("dog", (0, 50, 60, 100), 0.9, {})
    assert head == ("head", (140, 10, 160, 30), 0.7, {"nose": (150, 25)})


def test_convert_to_pixels_empty_box_is_dropped():
    outside = Detections.from_boxes(["dog"], [(1.1, 0, 1.5, 1)], [0.9])
    assert len(outside.convert_to_pixels((200, 100))) == 0


@pytest.mark.parametrize(
    ("is_selected", "expected_parents"),
    [([False, True, True], [-1, 0]), ([True, False, True], [-1, -1])],
)
def test_select_subset_remaps_parents(detections, is_selected, expected_parents):
    assert detections.select(is_selected).parents.tolist() == expected_parents


def test_concatenate_groups_offsets_parents(detections):
    joined = Detections.concatenate([detections, Detections.from_boxes(), detections])
    assert joined.parents.tolist() == [-1, -1, 1, -1, -1, 4]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"boxes": [(0, 0, 1, 1)] * 2}, "boxes"),
        ({"boxes": [(0, 0, 1)]}, "boxes"),
        ({"scores": [np.nan]}, "finite"),
        ({"keypoints": np.zeros((1, 5, 2))}, "keypoints"),
        ({"parents": [1]}, "parents"),
    ],
)
def test_from_boxes_invalid_column_raises_with_its_name(changes, message):
    columns = {"labels": ["dog"], "boxes": [(0, 0, 1, 1)], "scores": [0.5]}
    with pytest.raises(ModelError, match=message):
        Detections.from_boxes(**columns | changes)
