"""Building a cropper from its recipe or its run, and asking it about pictures."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from anyratio.imageops.arrays import FloatArray, Pixels
from anyratio.lab.cropper.composer import Composer
from anyratio.lab.cropper.gencrop import ConditionedGenCrop, GenCrop
from anyratio.lab.cropper.network import CropNetwork
from anyratio.lab.cropper.rankers import Ranker, ViewFinder
from anyratio.lab.cropper.recipe import Recipe
from anyratio.lab.cropper.unet import UNet
from anyratio.lab.runs import read_checkpoint
from anyratio.perception.preprocess import make_cropper_input

MODELS: dict[str, Callable[..., CropNetwork]] = {
    "composer": Composer,
    "gencrop": GenCrop,
    "gencrop-c": ConditionedGenCrop,
    "unet": UNet,
    "gencrop-r": Ranker,
    "vfn": ViewFinder,
}
_BOXES_AT_ONCE = 64  # a ranker holds a picture for each


def build(recipe: Recipe, *, pretrained: bool) -> CropNetwork:
    network = MODELS[recipe.model](recipe, pretrained=pretrained)
    return network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]


def load_run(run: Path) -> tuple[CropNetwork, Recipe, dict[str, Any]]:
    """A run's chosen weights, its recipe and its checkpoint."""
    checkpoint = read_checkpoint(run, "cropper")
    recipe = Recipe(**checkpoint["recipe"])
    network = build(recipe, pretrained=False)
    network.load_state_dict(checkpoint["chosen"])
    return network.eval(), recipe, checkpoint


class TorchComposition:
    @torch.no_grad()
    def __init__(self, network: CropNetwork, side: int, rgb: Pixels, subject: FloatArray) -> None:
        device = next(network.parameters()).device
        layers = torch.from_numpy(make_cropper_input(rgb, subject, side, padded=network.padded))
        self._network = network
        self._ratio = torch.tensor([rgb.shape[1] / rgb.shape[0]], device=device)
        box, self._state = network(layers[None].to(device), self._ratio)
        self.box: FloatArray = box[0].cpu().numpy()

    @torch.no_grad()
    def scores(self, boxes: FloatArray) -> FloatArray:
        parts = torch.tensor(boxes).to(self._ratio)[None].split(_BOXES_AT_ONCE, 1)
        scores = [self._network.score(self._state, self._ratio, part)[0] for part in parts]
        return torch.cat(scores).cpu().numpy()


class TorchCropper:
    """A CropProposer from a network in evaluation mode, with no export in between."""

    def __init__(self, network: CropNetwork, side: int) -> None:
        self._network, self._side = network, side

    def __call__(self, rgb: Pixels, subject: FloatArray) -> TorchComposition:
        return TorchComposition(self._network, self._side, rgb, subject)
