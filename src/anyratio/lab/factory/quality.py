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
from anyratio.lab import checkpoints
from anyratio.lab.factory import dataset
from anyratio.lab.factory.recipe import QualityConfig
from anyratio.lab.factory.splits import assign_split
from anyratio.lab.perception.datasets import list_photos
from anyratio.render.pretrained import select_device_and_dtype, translate_model_errors

log = logging.getLogger(__name__)

CHECKPOINT_KIND = "quality classifier"
CLASS_WEIGHTS = (1.0, 10.0)  # good, bad: keeping a bad canvas costs more than losing a good one
LABEL_SMOOTHING = 0.1


class ValidationCounts(NamedTuple):
    """Classification counts on the held-out canvases."""

    canvas_count: int
    bad_count: int
    rejected_count: int
    true_positive_count: int

    def __str__(self) -> str:
        if not self.bad_count:
            return "No bad canvas was held out, so there is no score. Label more of them."
        return (
            f"On {self.canvas_count} held-out canvases: "
            f"precision {self.true_positive_count / max(1, self.rejected_count):.2f}, "
            f"recall {self.true_positive_count / self.bad_count:.2f}. "
            f"Rejecting them all has precision {self.bad_count / self.canvas_count:.2f}."
        )


def train_classifier(
    good_directory: Path,
    bad_directory: Path,
    run_directory: Path,
    config: QualityConfig,
    device: str = "auto",
) -> ValidationCounts:
    """Train on two directories of canvases, resuming any checkpoint in ``run_directory``.

    Returns:
        Counts on the one photo in five that is held out.

    Raises:
        UsageError: A class has no training canvas, or the run has other settings or canvases.
    """
    files = [list_photos(directory) for directory in (good_directory, bad_directory)]
    paths = [*files[0], *files[1]]
    labels = torch.tensor([0] * len(files[0]) + [1] * len(files[1]))
    # NAME_0.jpg and NAME_1.jpg show the same photo, so they are held out together.
    photos = (path.stem.rpartition("_")[0] or path.stem for path in paths)
    is_training = torch.tensor([assign_split(name) == "train" for name in photos])
    if len(labels[is_training].unique()) < 2:
        raise UsageError("too few canvases: training needs both good and bad ones, of many photos")
    pixels = _read_images(paths, config.side)
    file_names = [[path.name for path in group] for group in files]
    checkpoint = checkpoints.read_resumable_checkpoint(
        run_directory, CHECKPOINT_KIND, asdict(config)
    )
    if checkpoint and checkpoint["data"] != file_names:
        raise UsageError(f"{run_directory}: holds a run on other canvases")

    torch.manual_seed(config.seed)
    network = _create_network(config, checkpoint, device)
    optimizer = torch.optim.AdamW(network.parameters())
    if checkpoint and checkpoint["optimiser"]:
        optimizer.load_state_dict(checkpoint["optimiser"])
    for epoch in range(checkpoint["epochs_done"] if checkpoint else 0, config.epochs):
        loss = _train_epoch(
            network, optimizer, pixels[is_training], labels[is_training], config, epoch
        )
        state = {
            "data": file_names,
            "epochs_done": epoch + 1,
            "network": network.state_dict(),
            "optimiser": optimizer.state_dict() if epoch + 1 < config.epochs else None,
        }
        checkpoints.write_checkpoint(run_directory, CHECKPOINT_KIND, asdict(config), state)
        log.info("epoch %d of %d: loss %.3f", epoch + 1, config.epochs, loss)

    probabilities = _predict_bad_probabilities(network, pixels[~is_training].split(config.batch))
    rejected, is_bad = (
        torch.tensor(probabilities) > dataset.MAX_BAD_PROBABILITY,
        labels[~is_training] == 1,
    )
    return ValidationCounts(
        len(probabilities), *(int(x.sum()) for x in (is_bad, rejected, rejected & is_bad))
    )


class Classifier:
    """A trained quality classifier, loaded from its run directory."""

    def __init__(self, run_directory: Path, device: str = "auto") -> None:
        checkpoint = checkpoints.read_checkpoint(run_directory, CHECKPOINT_KIND)
        self._config = QualityConfig(**checkpoint["recipe"])
        self._network = _create_network(self._config, checkpoint, device)

    def score_dataset(self, directory: Path) -> None:
        """Write each canvas's probability of being bad to the training set's ``quality.json``."""
        canvases, step = dataset.read_canvases(directory, filters=()), self._config.batch
        batches = (
            _read_images(
                [canvas.image for canvas in canvases[start : start + step]], self._config.side
            )
            for start in range(0, len(canvases), step)
        )
        probabilities = zip(
            canvases, _predict_bad_probabilities(self._network, batches), strict=True
        )
        bad = {canvas.digest: round(probability, 4) for canvas, probability in probabilities}
        document = serialization.dumps({"version": dataset.DATASET_VERSION, "bad": bad})
        write_output_file(directory / dataset.QUALITY_NAME, f"{document}\n".encode())


def _train_epoch(
    network: nn.Module,
    optimizer: torch.optim.Optimizer,
    pixels: Tensor,
    labels: Tensor,
    config: QualityConfig,
    epoch: int,
) -> float:
    network.train()
    # Seeded per epoch, so that a resumed run equals an uninterrupted one.
    torch.manual_seed(int(np.random.default_rng([config.seed, epoch]).integers(2**62)))
    # Equal sizes: a final batch of one image would break batch normalization.
    batches = torch.randperm(len(labels)).tensor_split(math.ceil(len(labels) / config.batch))
    losses = []
    for step, indices in enumerate(batches):
        progress = (epoch + step / len(batches)) / config.epochs
        optimizer.param_groups[0]["lr"] = (
            config.learning_rate * math.cos(progress * math.pi / 2) ** 2
        )
        is_flipped = torch.rand(len(indices), 1, 1, 1) < 0.5
        logits = _compute_logits(
            network, torch.where(is_flipped, pixels[indices].flip(2), pixels[indices])
        )
        # Weighted after smoothing: torch's built-in order targets P(bad) = 1/3 for good canvases.
        targets = labels[indices].to(logits.device)
        sample_losses = nn.functional.cross_entropy(
            logits, targets, reduction="none", label_smoothing=LABEL_SMOOTHING
        )
        weights = logits.new_tensor(CLASS_WEIGHTS)[targets]
        loss = (sample_losses * weights).sum() / weights.sum()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return float(np.mean(losses))


def _create_network(
    config: QualityConfig, checkpoint: dict[str, Any] | None, device: str
) -> nn.Module:
    with translate_model_errors(f"cannot load the backbone {config.backbone} on {device!r}", "lab"):
        network: nn.Module = timm.create_model(
            config.backbone, pretrained=config.pretrained and not checkpoint, num_classes=2
        )
        if checkpoint:
            network.load_state_dict(checkpoint["network"])
        return network.to(select_device_and_dtype(device)[0])


def _compute_logits(network: nn.Module, pixels: Tensor) -> Tensor:
    values = pixels.to(next(network.parameters()).device) / 255
    mean, deviation = map(values.new_tensor, (IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD))
    return network(((values - mean) / deviation).permute(0, 3, 1, 2).contiguous())


@torch.no_grad()
def _predict_bad_probabilities(network: nn.Module, batches: Iterable[Tensor]) -> list[float]:
    network.eval()
    return [
        probability
        for batch in batches
        if len(batch)
        for probability in _compute_logits(network, batch).softmax(1)[:, 1].tolist()
    ]


def _read_images(paths: Sequence[Path], side: int) -> Tensor:
    images = (resize_image(Photo(path).decode().convert("RGB"), (side, side)) for path in paths)
    return torch.from_numpy(np.stack([np.asarray(image) for image in images]))
