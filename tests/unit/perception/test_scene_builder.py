"""Validation and conversion of a custom finder's output."""

import numpy as np
import pytest

import anyratio
from anyratio import Findings, ModelError
from anyratio.core.detections import Detections
from tests.support.scenes import make_noise

EMPTY_MAP = np.zeros((40, 60), np.float32)
FINDINGS = Findings(EMPTY_MAP, EMPTY_MAP, np.array([[0.1, 0.25, 0.3, 0.5, 0.9]]))


def analyze_with_output(output):
    return anyratio.analyse(make_noise((60, 40)), finder=lambda rgb: output)


def test_analyse_three_field_findings_gives_faces():
    assert analyze_with_output(FINDINGS[:3]).faces == [(6, 10, 18, 20)]


def test_analyse_findings_with_detections_lists_them_after_faces():
    dog = Detections.from_boxes(["dog"], [(0.5, 0.5, 1, 1)], [0.8])
    scene = analyze_with_output(FINDINGS._replace(detections=dog))
    assert [(item.label, item.box) for item in scene.detections] == [
        ("face", (6, 10, 18, 20)),
        ("dog", (30, 20, 60, 40)),
    ]
    assert len(scene.faces) == 1


@pytest.mark.parametrize(
    ("output", "message"),
    [
        (None, "must return"),
        (FINDINGS[:2], "must return"),
        (FINDINGS._replace(subject=EMPTY_MAP.T), "Findings.subject"),
        (FINDINGS._replace(subject=EMPTY_MAP + 255), "Findings.subject"),
        (FINDINGS._replace(text=EMPTY_MAP + np.nan), "Findings.text"),
        (FINDINGS._replace(faces=np.zeros((1, 4))), "Findings.faces"),
        (FINDINGS._replace(faces=[[6, 10, 18, 20, 0.9]]), "Findings.faces"),
        (FINDINGS._replace(detections=[("dog", 0, 0, 1, 1)]), "Findings.detections"),
    ],
)
def test_analyse_malformed_findings_raises_model_error(output, message):
    with pytest.raises(ModelError, match=message):
        analyze_with_output(output)
