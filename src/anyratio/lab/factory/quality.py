"""GenCrop's quality filter: a classifier that tells badly painted canvases from good ones."""

import logging
import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import timm
import torch
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn

from anyratio.core import serialization
from anyratio.core.errors import UsageError
from anyratio.image_io.encoding import write_output_file
from anyratio.image_io.source import Photo
from anyratio.imageops.resize import resize_image
from anyratio.lab import runs
from anyratio.lab.factory import dataset
from anyratio.lab.factory.recipe import QualityRecipe
from anyratio.lab.factory.splits import draw_split
from anyratio.lab.perception.datasets import list_photos
from anyratio.render.pretrained import select_device_and_dtype, translate_model_errors

log = logging.getLogger(__name__)

KIND = "quality classifier"
CLASS_WEIGHTS = (1.0, 10.0)  # good, bad: keeping a bad canvas costs more than losing a good one
LABEL_SMOOTHING = 0.1


class HeldOut(NamedTuple):
    """Counts of the canvases that training never saw."""

    canvases: int
    bad: int
    rejected: int
    rightly_rejected: int

    def __str__(self) -> str:
        if not self.bad:
            return "No bad canvas was held out, so there is no score. Label more of them."
        return (
            f"On {self.canvases} held-out canvases: "
            f"precision {self.rightly_rejected / max(1, self.rejected):.2f}, "
            f"recall {self.rightly_rejected / self.bad:.2f}. "
            f"Rejecting them all has precision {self.bad / self.canvases:.2f}."
        )


def train(good: Path, bad: Path, run: Path, recipe: QualityRecipe, device: str = "auto") -> HeldOut:
    """Train on two folders of canvases, resuming from ``run``. One photo in five is held out."""
    files = [list_photos(folder) for folder in (good, bad)]
    paths = [*files[0], *files[1]]
    labels = torch.tensor([0] * len(files[0]) + [1] * len(files[1]))
    # NAME_0.jpg and NAME_1.jpg show the same photo, so they are held out together.
    photos = (path.stem.rpartition("_")[0] or path.stem for path in paths)
    seen = torch.tensor([draw_split(name) == "train" for name in photos])
    if len(labels[seen].unique()) < 2:
        raise UsageError("too few canvases: training needs both good and bad ones, of many photos")
    pixels = _read(paths, recipe.side)
    data = [[path.name for path in group] for group in files]
    saved = runs.resumed(run, KIND, asdict(recipe))
    if saved and saved["data"] != data:
        raise UsageError(f"{run}: holds a run on other canvases")

    torch.manual_seed(recipe.seed)
    network = _network(recipe, saved, device)
    optimiser = torch.optim.AdamW(network.parameters())
    if saved and saved["optimiser"]:
        optimiser.load_state_dict(saved["optimiser"])
    for epoch in range(saved["epochs_done"] if saved else 0, recipe.epochs):
        loss = _train_epoch(network, optimiser, pixels[seen], labels[seen], recipe, epoch)
        state = {
            "data": data,
            "epochs_done": epoch + 1,
            "network": network.state_dict(),
            "optimiser": optimiser.state_dict() if epoch + 1 < recipe.epochs else None,
        }
        runs.write_checkpoint(run, KIND, asdict(recipe), state)
        log.info("epoch %d of %d: loss %.3f", epoch + 1, recipe.epochs, loss)

    chances = _chances(network, pixels[~seen].split(recipe.batch))
    rejected, is_bad = torch.tensor(chances) > dataset.WORST_QUALITY, labels[~seen] == 1
    return HeldOut(len(chances), *(int(x.sum()) for x in (is_bad, rejected, rejected & is_bad)))


class Classifier:
    def __init__(self, run: Path, device: str = "auto") -> None:
        saved = runs.read_checkpoint(run, KIND)
        self._recipe = QualityRecipe(**saved["recipe"])
        self._network = _network(self._recipe, saved, device)

    def score(self, folder: Path) -> None:
        """Record each of a training set's canvases' chance of being bad."""
        canvases, step = dataset.read_canvases(folder, filters=()), self._recipe.batch
        batches = (
            _read([canvas.image for canvas in canvases[start : start + step]], self._recipe.side)
            for start in range(0, len(canvases), step)
        )
        chances = zip(canvases, _chances(self._network, batches), strict=True)
        bad = {canvas.digest: round(chance, 4) for canvas, chance in chances}
        document = serialization.dumps({"version": dataset.DATASET_VERSION, "bad": bad})
        write_output_file(folder / dataset.QUALITY_NAME, f"{document}\n".encode())


def _train_epoch(
    network: nn.Module,
    optimiser: torch.optim.Optimizer,
    pixels: Tensor,
    labels: Tensor,
    recipe: QualityRecipe,
    epoch: int,
) -> float:
    network.train()
    # Seeded afresh, so that a resumed run is the same as an unbroken one.
    torch.manual_seed(int(np.random.default_rng([recipe.seed, epoch]).integers(2**62)))
    # Even batches: a last one of a single picture would break batch normalisation.
    batches = torch.randperm(len(labels)).tensor_split(math.ceil(len(labels) / recipe.batch))
    losses = []
    for step, chosen in enumerate(batches):
        progress = (epoch + step / len(batches)) / recipe.epochs
        optimiser.param_groups[0]["lr"] = (
            recipe.learning_rate * math.cos(progress * math.pi / 2) ** 2
        )
        mirrored = torch.rand(len(chosen), 1, 1, 1) < 0.5
        logits = _logits(network, torch.where(mirrored, pixels[chosen].flip(2), pixels[chosen]))
        # Smoothed after weighting: torch's own order would call every good canvas a third bad.
        truth = labels[chosen].to(logits.device)
        each = nn.functional.cross_entropy(
            logits, truth, reduction="none", label_smoothing=LABEL_SMOOTHING
        )
        weights = logits.new_tensor(CLASS_WEIGHTS)[truth]
        loss = (each * weights).sum() / weights.sum()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    return float(np.mean(losses))


def _network(recipe: QualityRecipe, saved: dict[str, Any] | None, device: str) -> nn.Module:
    with translate_model_errors(f"cannot load the backbone {recipe.backbone} on {device!r}", "lab"):
        network: nn.Module = timm.create_model(
            recipe.backbone, pretrained=recipe.pretrained and not saved, num_classes=2
        )
        if saved:
            network.load_state_dict(saved["network"])
        return network.to(select_device_and_dtype(device)[0])


def _logits(network: nn.Module, pixels: Tensor) -> Tensor:
    values = pixels.to(next(network.parameters()).device) / 255
    mean, deviation = map(values.new_tensor, (IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD))
    return network(((values - mean) / deviation).permute(0, 3, 1, 2).contiguous())


@torch.no_grad()
def _chances(network: nn.Module, batches: Iterable[Tensor]) -> list[float]:
    network.eval()
    return [
        chance
        for batch in batches
        if len(batch)
        for chance in _logits(network, batch).softmax(1)[:, 1].tolist()
    ]


def _read(paths: Sequence[Path], side: int) -> Tensor:
    pictures = (resize_image(Photo(path).decode().convert("RGB"), (side, side)) for path in paths)
    return torch.from_numpy(np.stack([np.asarray(picture) for picture in pictures]))
