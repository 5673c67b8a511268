"""The subject network, run by ONNX Runtime."""

from pathlib import Path

import numpy as np
from PIL import Image

from anyratio.core.protocols import Findings
from anyratio.imageops.arrays import FloatArray, Pixels
from anyratio.imageops.resize import resize_map
from anyratio.perception.faces import decode_faces
from anyratio.perception.models import WEIGHTS, checked_session, described, loaded_once
from anyratio.perception.preprocess import (
    compute_flip_weights,
    compute_network_size,
    make_network_input,
)
from anyratio.runtime import resources

DEFAULT_FINDER_DIRECTORY = WEIGHTS / "subject"
_MOST_THREADS = 4  # a network this small gains nothing from more


class OnnxFinder:
    """A SubjectFinder from a folder that ``anyratio lab export-subject`` wrote."""

    def __init__(
        self, folder: Path | str = DEFAULT_FINDER_DIRECTORY, threads: int | None = None
    ) -> None:
        with described(folder, "subject finder") as description:
            self._side, self._face_threshold = description["side"], description["face_threshold"]
            threads = min(threads or resources.get_thread_count(), _MOST_THREADS)
            self._session = checked_session(folder, "model.onnx", description, threads)

    def _run(self, pixels: Pixels, *, mirrored: bool) -> list[FloatArray]:
        if not mirrored:
            return [output[0] for output in self._session.run(None, {"pixels": pixels[None]})]
        outputs = self._run(np.ascontiguousarray(pixels[:, ::-1]), mirrored=False)
        outputs[2][1] *= -1  # the faces' sideways offsets
        return [output[..., ::-1] for output in outputs]

    def __call__(self, rgb: Pixels) -> Findings:
        size = rgb.shape[1], rgb.shape[0]
        pixels = make_network_input(Image.fromarray(rgb), compute_network_size(size, self._side))
        passes = [
            [share * output for output in self._run(pixels, mirrored=mirrored)]
            for share, mirrored in compute_flip_weights(pixels[..., 1])
        ]
        subject, text, faces = (np.sum(outputs, axis=0) for outputs in zip(*passes, strict=True))
        return Findings(
            _chances(subject, size), _chances(text, size), decode_faces(faces, self._face_threshold)
        )


def _chances(logits: FloatArray, size: tuple[int, int]) -> FloatArray:
    return np.asarray(0.5 + 0.5 * np.tanh(resize_map(logits * np.float32(0.5), size)), np.float32)


_load = loaded_once(OnnxFinder)


def load_finder(folder: Path | None = None) -> OnnxFinder:
    """The shipped network or the one in ``folder``, loaded once for the process."""
    return _load(folder or DEFAULT_FINDER_DIRECTORY)
