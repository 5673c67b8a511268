"""Write a trained cropper as ONNX, if it agrees with torch on real photos."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from anyratio.core.errors import ModelError, UsageError
from anyratio.lab.cropper.boxes import gaicd_grid
from anyratio.lab.cropper.examples import Example, as_boxes
from anyratio.lab.cropper.models import TorchCropper, load_run
from anyratio.lab.cropper.network import CropNetwork
from anyratio.lab.exporting import folded, store_as_halves, trace, write_model
from anyratio.lab.perception.datasets import list_photos
from anyratio.perception.crop_scorer import run_graph
from anyratio.perception.preprocess import make_cropper_input
from anyratio.runtime.onnx_session import open_session

_CHECKED_PHOTOS = 8
# Half-precision storage costs about a tenth of each.
_LARGEST_BOX_DIFFERENCE, _LARGEST_SCORE_DIFFERENCE = 0.01, 0.1


class _Scores(nn.Module):
    def __init__(self, network: CropNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, state: Tensor, ratio: Tensor, boxes: Tensor) -> Tensor:
        return self.network.score(state, ratio, boxes)


@torch.no_grad()
def graphs_of(network: CropNetwork, side: int) -> dict[str, bytes]:
    seen = {"layers": torch.zeros(1, side, side, 4, dtype=torch.uint8), "ratio": torch.ones(1)}
    boxes = gaicd_grid(seen["ratio"])[0][None, :3]
    asked = {"state": network(*seen.values())[1], "ratio": seen["ratio"], "boxes": boxes}
    models = {
        "model.onnx": trace(network, seen, ["box", "state"], {}),
        "scores.onnx": trace(_Scores(network).eval(), asked, ["scores"], {"boxes": {1: "count"}}),
    }
    models = {name: folded(model) for name, model in models.items()}
    for model in models.values():
        store_as_halves(model.graph)
    return {name: model.SerializeToString() for name, model in models.items()}


def export(run: Path, photos: Path, out: Path) -> None:
    network, recipe, checkpoint = load_run(run)
    if recipe.model == "unet":
        raise UsageError(f"{run}: a U-Net cannot be exported, as ONNX has no connected components")
    graphs = graphs_of(network, recipe.side)
    looker, scorer = map(open_session, graphs.values())
    boxes = gaicd_grid(torch.ones(1))[0][::6].numpy()
    for path in list_photos(photos)[:_CHECKED_PHOTOS]:
        rgb, subject = Example(path, as_boxes([])).look()
        expected = TorchCropper(network, recipe.side)(rgb, subject)
        layers = make_cropper_input(rgb, subject, recipe.side, padded=network.padded)[None]
        ratio = np.array([rgb.shape[1] / rgb.shape[0]], np.float32)
        box, state = run_graph(looker, layers=layers, ratio=ratio)
        asked = np.vstack([boxes, box, expected.box])
        scores = run_graph(scorer, state=state, ratio=ratio, boxes=asked[None])[0][0]
        moved = np.abs(box - expected.box).max()
        rescored = np.abs(scores - expected.scores(asked)).max()
        # A ranker may break a near tie between two candidates either way.
        tied = recipe.model in {"gencrop-r", "vfn"} and np.ptp(scores[-2:]) < 0.01
        if not (
            rescored <= _LARGEST_SCORE_DIFFERENCE and (tied or moved <= _LARGEST_BOX_DIFFERENCE)
        ):
            raise ModelError(
                f"ONNX and torch differ on {path}, by {moved:.4f} in the box and "
                f"{rescored:.4f} in a score; nothing was written"
            )
    facts = {"side": recipe.side, "padded": network.padded}
    facts |= {name: checkpoint[name] for name in ("recipe", "data", "epoch")}
    write_model(out, "cropper", graphs, facts)
