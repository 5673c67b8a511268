"""The subject network, run by ONNX Runtime."""

from pathlib import Path

import numpy as np
from PIL import Image

from anyratio.core.protocols import Findings
from anyratio.imageops.arrays import FloatArray, Pixels
from anyratio.imageops.resize import resize_map
from anyratio.perception.detection import compute_sigmoid, decode_grid, mirror_grid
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
        pixels = np.ascontiguousarray(pixels[:, ::-1] if mirrored else pixels)
        outputs = self._session.run(["subject", "text", "faces"], {"pixels": pixels[None]})
        subject, text, faces = (output[0] for output in outputs)
        if mirrored:
            return [subject[:, ::-1], text[:, ::-1], mirror_grid(faces, 1)]
        return [subject, text, faces]

    def __call__(self, rgb: Pixels) -> Findings:
        size = rgb.shape[1], rgb.shape[0]
        pixels = make_network_input(Image.fromarray(rgb), compute_network_size(size, self._side))
        passes = [
            [share * output for output in self._run(pixels, mirrored=mirrored)]
            for share, mirrored in compute_flip_weights(pixels[..., 1])
        ]
        subject, text, grid = (np.sum(outputs, axis=0) for outputs in zip(*passes, strict=True))
        faces = decode_grid(grid, 1, self._face_threshold)
        return Findings(
            compute_sigmoid(resize_map(subject, size)),
            compute_sigmoid(resize_map(text, size)),
            np.column_stack([faces.boxes, faces.scores]),
        )


_load = loaded_once(OnnxFinder)


def load_finder(folder: Path | None = None) -> OnnxFinder:
    """The shipped network or the one in ``folder``, loaded once for the process."""
    return _load(folder or DEFAULT_FINDER_DIRECTORY)
