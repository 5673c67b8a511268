"""The leak test: has a model learned to compose, or to find the painter's border?

A control set is painted like the training set, but from random, badly composed parts of photos.
Skill at composing cannot find those frames, while an eye for the border finds them as easily as
good ones. Views of both sets share a layout that any model learns, so each model is measured by
its gain over a blind one that sees only the subject mask.
"""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from anyratio.core.errors import UsageError
from anyratio.core.geometry import compute_box_iou
from anyratio.core.protocols import CropProposer
from anyratio.lab.cropper.evaluate import Table
from anyratio.lab.cropper.rules import centred
from anyratio.lab.cropper.samples import Outpainted
from anyratio.lab.factory.dataset import by_photo, read_canvases

_VIEWS = 3  # of each photo


def gains(
    folder: Path,
    blind: CropProposer,
    croppers: Mapping[str, CropProposer],
    margins: tuple[float, float],
) -> Table:
    """IoU on views of a set's held-out photos, and the gain over the blind model."""
    photos = by_photo(c for c in read_canvases(folder) if c.split != "train")
    if not photos:
        raise UsageError(f"{folder}: it has no val or test photos")
    everyone = {"centred, 85%": centred(0.85), "blind": blind, **croppers}
    table: Table = defaultdict(lambda: defaultdict(list))
    rng = np.random.default_rng(0)
    for canvases in photos:
        views = [Outpainted(canvases, margins).view(rng) for _ in range(_VIEWS)]
        labels = np.array([view.label for view in views])
        found = {}
        for name, cropper in everyone.items():
            boxes = np.array([cropper(np.asarray(v.picture), v.subject).box for v in views])
            found[name] = float(compute_box_iou(boxes, labels).diagonal().mean())
        for name, overlap in found.items():
            table[name]["Gain over blind"].append(overlap - found["blind"])
            table[name]["IoU"].append(overlap)
    return table
