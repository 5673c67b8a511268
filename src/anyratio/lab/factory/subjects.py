"""A photo's subject, and GenCrop's two filters on it: before painting, and after."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from scipy import ndimage

from anyratio.core.geometry import Box, Size, compute_box_iou
from anyratio.imageops.arrays import FloatArray, Mask, Pixels
from anyratio.lab.factory.dataset import ANY_SUBJECT

# The paper's thresholds.
MOST_SUBJECTS = 5
LEAST_HEIGHT, MOST_AREA = 0.1, 0.8  # of the frame
SAME_SUBJECT = 0.25  # IoU
OUTSIDE = 0.01  # IoU with the label
LARGEST_OUTSIDE, LARGEST_ANYWHERE = 0.25, 2.0  # times the subject's area

_SOLID, _SURE = 0.5, 0.7  # on the subject map
_SPECK = 0.002  # of the picture
_SAME_OBJECT = 0.7  # IoU; DETR often reports one car as a truck too
_SHOULDERS = 1.5  # face heights from the top of the face
_LEAST_FILL = 0.1  # of a detected box; a subject map that covers less has missed the subject


class Detection(NamedTuple):
    box: Box
    name: str


class Detector(Protocol):
    def __call__(self, rgb: Pixels) -> list[Detection]:
        """Every object found with confidence, of whatever class."""


class Subject(NamedTuple):
    box: Box | None
    name: str
    mask: FloatArray
    rejected: str | None  # the filter's reason


def pieces(subject: FloatArray) -> list[Box]:
    """The boxes of a subject map's separate parts, without specks and doubts."""
    parts, _ = ndimage.label(subject > _SOLID)
    sure = np.bincount(parts[subject > _SURE], minlength=parts.max() + 1)
    return [
        Box(columns.start, rows.start, columns.stop, rows.stop)
        for part, (rows, columns) in enumerate(ndimage.find_objects(parts), 1)
        if sure[part] >= _SPECK * subject.size
    ]


def bounds(mask: Mask) -> Box | None:
    return _around(
        [Box(x.start, y.start, x.stop, y.stop) for y, x in ndimage.find_objects(mask.view("u1"))]
    )


def unnamed_subject(subject: FloatArray, *, own: bool) -> Subject:
    """All that the map shows, as one subject. The user's ``own`` mask has no specks."""
    found = pieces(subject)
    box = bounds(subject > _SOLID) if own else _around(found)
    reason = _framing_fault(box, 1 if own else len(found), _size(subject))
    return Subject(box, ANY_SUBJECT, subject if box else np.zeros_like(subject), reason)


def named_subject(
    subject: FloatArray,
    detections: Sequence[Detection],
    classes: Sequence[str],
    faces: Sequence[Box],
) -> Subject:
    """The largest instance of the wanted classes, with the map cut to its box."""
    wanted = [found for found in detections if found.name in classes]
    if not wanted:
        return Subject(None, ANY_SUBJECT, np.zeros_like(subject), "no subject")
    box, name = max(wanted, key=lambda found: found.box.area)
    mask = _cut(subject, box)
    reason = _framing_fault(box, sum(found.name == name for found in wanted), _size(subject))
    if name == "person" and not any(_head_and_shoulders(face, box) for face in faces):
        reason = reason or "no head and shoulders"
    others = [found.box for found in detections if _iou(found.box, box) < _SAME_OBJECT]
    if name == "car" and any(other.area > box.area for other in others):
        reason = reason or "the car is not the largest object"
    if np.mean(mask[box.slices] > _SOLID) < _LEAST_FILL:
        reason = reason or "the subject map misses it"
    return Subject(box, name, mask, reason)


def subject_on_canvas(
    subject: FloatArray, found: Sequence[Box], placed: Subject, label: Box, *, known: bool
) -> Subject:
    """Find the ``placed`` subject again among the boxes ``found`` on the painted canvas.

    If its place is ``known``, only look for others outside the frame.
    """
    original = placed.box
    if original is None:
        return placed
    outside = [box for box in found if _iou(box, label) < OUTSIDE]
    crowded = any(box.area > LARGEST_OUTSIDE * original.area for box in outside)
    reason = "another subject outside the frame" if crowded else None
    if known:
        return placed._replace(rejected=reason)
    if placed.name == ANY_SUBJECT:
        same = _around([box for box in found if box.intersect(original).area])
        found = [*found, same] if same else found
    best = max(found, key=lambda box: _iou(box, original), default=None)
    if best is None or _iou(best, original) <= SAME_SUBJECT:
        return placed._replace(rejected="the subject is lost")
    if any(box.area > LARGEST_ANYWHERE * original.area for box in found):
        reason = reason or "a subject of twice the size"
    mask = subject if placed.name == ANY_SUBJECT else _cut(subject, best)
    return Subject(best, placed.name, mask, reason)


def _framing_fault(box: Box | None, count: int, size: Size) -> str | None:
    if box is None:
        return "no subject"
    if count > MOST_SUBJECTS:
        return "too many subjects"
    if box.size[1] < LEAST_HEIGHT * size[1]:
        return "the subject is too small"
    if box.area > MOST_AREA * size[0] * size[1]:
        return "the subject is too large"
    return None


def _head_and_shoulders(face: Box, person: Box) -> bool:
    inside = face.intersect(person).area > face.area / 2
    return inside and person.y1 >= face.y0 + _SHOULDERS * face.size[1]


def _around(boxes: Sequence[Box]) -> Box | None:
    return Box.from_union(boxes) if boxes else None


def _cut(subject: FloatArray, box: Box) -> FloatArray:
    cut = np.zeros_like(subject)
    cut[box.slices] = subject[box.slices]
    return cut


def _iou(first: Box, second: Box) -> float:
    return float(compute_box_iou(np.array([first], float), np.array([second], float))[0, 0])


def _size(values: FloatArray) -> Size:
    return values.shape[1], values.shape[0]
