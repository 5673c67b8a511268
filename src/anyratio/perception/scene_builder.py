"""Analyze a photo's proxy."""

from typing import Any

import numpy as np
from PIL import Image

from anyratio.core.detections import FACE_LABEL, Detections
from anyratio.core.errors import ModelError
from anyratio.core.geometry import Size
from anyratio.core.protocols import Findings, SubjectFinder
from anyratio.core.scene import Analysis
from anyratio.imageops.arrays import FloatArray, Pixels
from anyratio.perception.background import find_backdrop

# A face score maps linearly to a confidence over this range, fitted on FDDB's train split.
_MIN_FACE_SCORE, _FACE_SCORE_RANGE = 0.34, 0.18


def analyze_proxy(
    rgb: Image.Image, alpha: Image.Image | None, source_size: Size, finder: SubjectFinder
) -> Analysis:
    """Run the finder and the backdrop detector on one frame.

    Args:
        rgb: The proxy in sRGB.
        alpha: Its alpha channel, if it has one.
        source_size: The upright size to which detections are scaled.
        finder: The subject finder.

    Raises:
        ModelError: If the finder's output is malformed.
    """
    proxy = np.asarray(rgb)
    opacity = None if alpha is None else np.asarray(alpha, np.float32) / np.float32(255)
    if opacity is not None:
        proxy = _composite_on_contrast(proxy, opacity)
    findings = _validate_findings(finder(proxy), proxy.shape[:2])
    subject, text = findings.subject, findings.text
    if opacity is not None:
        visibility = np.minimum(2 * opacity, 1)
        subject, text = subject * visibility, text * visibility
    backdrop = find_backdrop(proxy, opacity, subject)
    if opacity is not None and backdrop and backdrop.color == (0, 0, 0, 0):
        subject = visibility  # a cut-out's alpha channel is its subject mask

    scores = findings.faces[:, 4].astype(float)
    faces = Detections.from_boxes(
        [FACE_LABEL] * len(scores),
        findings.faces[:, :4],
        scores,
        confidences=np.clip((scores - _MIN_FACE_SCORE) / _FACE_SCORE_RANGE, 0.05, 1),
    )
    groups = [faces] if findings.detections is None else [faces, findings.detections]
    detections = Detections.concatenate(groups).convert_to_pixels(source_size)
    return Analysis(proxy, subject, text, detections, backdrop)


def _validate_findings(output: Any, shape: tuple[int, ...]) -> Findings:
    try:
        findings = Findings(*output)
        subject, text, faces = (np.asarray(values, np.float32) for values in findings[:3])
    except (TypeError, ValueError) as error:
        raise ModelError(f"the finder must return anyratio.Findings: {error}") from error
    for name, values in (("subject", subject), ("text", text)):
        if values.shape != shape or not (values.min() > -0.01 and values.max() < 1.01):
            raise ModelError(
                f"Findings.{name} must have shape {shape} and values in 0..1, "
                f"got shape {values.shape} and maximum {values.max(initial=0):g}"
            )
    faces = faces if faces.size else faces.reshape(0, 5)
    if faces.shape[1:] != (5,) or not (np.abs(faces) <= 2).all():
        raise ModelError(
            "Findings.faces must have rows of x0, y0, x1, y1 as fractions and a score, "
            f"got shape {faces.shape} and maximum {faces.max():g}"
        )
    if not isinstance(findings.detections, Detections | None):
        raise ModelError(
            f"Findings.detections must be Detections or None, got {type(findings.detections)}"
        )
    return findings._replace(subject=subject, text=text, faces=faces)


def _composite_on_contrast(rgb: Pixels, opacity: FloatArray) -> Pixels:
    """Composite over white, or over dark gray if the image would be invisible on white."""
    brightness = (rgb[..., 1] * opacity).sum() / max(float(opacity.sum()), 1e-6)
    level = 64 if brightness > 200 else 255
    return np.asarray(level + (rgb - np.float32(level)) * opacity[..., None] + 0.5, np.uint8)
