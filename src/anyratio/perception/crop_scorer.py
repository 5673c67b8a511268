"""The composition network, run by ONNX Runtime.

Every cropper is two graphs. ``model.onnx`` looks at the picture once and gives its best box and
a small state; ``scores.onnx`` rates any boxes from that state.
"""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from anyratio.imageops.arrays import FloatArray, Pixels
from anyratio.perception.models import (
    WEIGHTS_DIRECTORY,
    cache_per_directory,
    open_model_description,
    open_verified_session,
)
from anyratio.perception.preprocess import compute_flip_weights, make_cropper_input, mirror_boxes

DEFAULT_CROPPER_DIRECTORY = WEIGHTS_DIRECTORY / "cropper"


class _Look(NamedTuple):
    share: float
    mirrored: bool
    box: FloatArray
    state: FloatArray


class OnnxComposition:
    def __init__(self, looks: list[_Look], ratio: FloatArray, scorer: Any) -> None:
        self._looks, self._ratio, self._scorer = looks, ratio, scorer

    @property
    def box(self) -> FloatArray:
        boxes = [mirror_boxes(look.box) if look.mirrored else look.box for look in self._looks]
        return self._blend(boxes).clip(0, 1)

    def scores(self, boxes: FloatArray) -> FloatArray:
        boxes = np.asarray(boxes, np.float32).reshape(1, -1, 4)
        if not boxes.size:
            return np.zeros(0, np.float32)
        return self._blend([self._scores(look, boxes) for look in self._looks])

    def _scores(self, look: _Look, boxes: FloatArray) -> FloatArray:
        seen = mirror_boxes(boxes) if look.mirrored else boxes
        return run_graph(self._scorer, state=look.state, ratio=self._ratio, boxes=seen)[0][0]

    def _blend(self, answers: list[FloatArray]) -> FloatArray:
        return np.array([look.share for look in self._looks], np.float32) @ np.array(answers)


class OnnxCropper:
    """A CropProposer from a folder that ``anyratio lab export-cropper`` wrote."""

    def __init__(self, folder: Path | str = DEFAULT_CROPPER_DIRECTORY) -> None:
        self._directory = folder
        with open_model_description(folder, "cropper") as description:
            self._side, self._padded = description["side"], description["padded"]
            # Starting a second thread takes longer than it would save the shipped network.
            self._network = open_verified_session(folder, "model.onnx", description, threads=1)
            self._scorer = open_verified_session(folder, "scores.onnx", description, threads=1)

    def __reduce__(self) -> tuple[Any, ...]:
        return load_cropper, (Path(self._directory).absolute(),)

    def __call__(self, rgb: Pixels, subject: FloatArray) -> OnnxComposition:
        layers = make_cropper_input(rgb, subject, self._side, padded=self._padded)
        ratio = np.array([rgb.shape[1] / rgb.shape[0]], np.float32)
        looks = []
        for share, mirrored in compute_flip_weights(layers[..., 1]):
            seen = np.ascontiguousarray(layers[None, :, ::-1]) if mirrored else layers[None]
            box, state = run_graph(self._network, layers=seen, ratio=ratio)
            looks.append(_Look(share, mirrored, box[0], state))
        return OnnxComposition(looks, ratio, self._scorer)


def run_graph(session: Any, **given: FloatArray | Pixels) -> list[FloatArray]:
    """Pass only the inputs that the graph reads: export drops the others."""
    return session.run(None, {wanted.name: given[wanted.name] for wanted in session.get_inputs()})


_load = cache_per_directory(OnnxCropper)


def load_cropper(folder: Path | None = None) -> OnnxCropper:
    """The shipped network or the one in ``folder``, loaded once for the process."""
    return _load(folder or DEFAULT_CROPPER_DIRECTORY)
