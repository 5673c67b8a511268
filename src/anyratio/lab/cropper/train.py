"""One trainer for every cropper, resuming from the run folder's last finished epoch."""

import copy
import logging
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader

from anyratio.core.errors import ModelError, UsageError
from anyratio.lab.cropper import boxes as geometry
from anyratio.lab.cropper.curves import write_curves
from anyratio.lab.cropper.examples import Example
from anyratio.lab.cropper.loaders import read_examples
from anyratio.lab.cropper.models import build
from anyratio.lab.cropper.network import Backbone, Batch, CropNetwork
from anyratio.lab.cropper.rankers import Ranker
from anyratio.lab.cropper.recipe import Recipe
from anyratio.lab.cropper.samples import Labelled, Outpainted, Samples, Source
from anyratio.lab.factory.dataset import FILTERS, RECIPE_NAME, by_photo, read_canvases
from anyratio.lab.runs import read_checkpoint, resumed, write_checkpoint

log = logging.getLogger(__name__)

_WARM_UP, _MOST_WARM_UP = 500, 0.15  # steps, and their largest share of a run


@dataclass(frozen=True)
class Machine:
    """How a run is computed. It may differ when the run resumes."""

    device: str = "cpu"
    bfloat16: bool = False  # in the backbone
    workers: int = 0  # processes that prepare samples


def held_out(examples: list[Example], every: int) -> tuple[list[Example], list[Example]]:
    """Those to train on, and the slice to choose checkpoints on."""
    kept = [x for i, x in enumerate(examples, 1) if not every or i % every]
    return kept, examples[every - 1 :: every] if every else []


def read_sources(data: Path, recipe: Recipe) -> tuple[Sequence[Source], Sequence[Source]]:
    """The photos to train on and those to validate on. No test split is ever read."""
    if not (data / RECIPE_NAME).exists():
        kept, held = held_out(read_examples(data, "train")[: recipe.photos], recipe.hold_out)
        if not kept:
            raise UsageError(f"{data}: with every photo held out, none is left to train on")
        return [Labelled(x, trimmed=bool(recipe.augment)) for x in kept], _plain(held)
    if unknown := set(recipe.without_filters) - set(FILTERS):
        raise UsageError(f"unknown filter {min(unknown)!r}; choose from {', '.join(FILTERS)}")
    filters = set(FILTERS) - set(recipe.without_filters)
    canvases = (
        read_canvases(data, split, filters=filters, classes=recipe.classes or None, photos=most)
        for split, most in (("train", recipe.photos), ("val", None))
    )
    training, validation = ([Outpainted(c, recipe.margins) for c in by_photo(s)] for s in canvases)
    if not training:
        raise UsageError(f"{data}: no canvas in its train split has these classes and filters")
    return training, validation


def _plain(examples: list[Example]) -> list[Source]:
    return [Labelled(example, trimmed=False) for example in examples]


def device_of(name: str) -> torch.device:
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise UsageError(f"cannot use the device {name!r}: {error}") from error


class _Trainer:
    def __init__(self, network: CropNetwork, recipe: Recipe, machine: Machine) -> None:
        self.recipe, self.machine, self.device = recipe, machine, device_of(machine.device)
        self.network = network.to(self.device)
        for module in network.modules():
            if isinstance(module, Backbone):
                module.in_bfloat16 = machine.bfloat16
        learning = [weight for weight in network.parameters() if weight.requires_grad]
        self.optimiser = torch.optim.AdamW(learning, weight_decay=recipe.weight_decay)

    def batches(self, sources: Sequence[Source], epoch: int) -> Iterator[Batch]:
        order = np.random.default_rng([self.recipe.seed, epoch]).permutation(len(sources))
        # Even sizes, so that no batch is a lone photo with noisy statistics.
        parts = np.array_split(order, math.ceil(len(order) / self.recipe.batch))
        for batch in DataLoader(
            Samples(sources, self.recipe, epoch, self.network.padded),
            batch_sampler=[part.tolist() for part in parts],
            num_workers=self.machine.workers,
        ):
            yield Batch(*(part.to(self.device) for part in batch))

    def learn(self, sources: Sequence[Source], epoch: int) -> dict[str, float]:
        recipe, seen = self.recipe, defaultdict(list)
        torch.manual_seed(recipe.seed * 100_003 + epoch)
        self.network.train()
        each = math.ceil(len(sources) / recipe.batch)
        steps = each * recipe.epochs
        for step, batch in enumerate(self.batches(sources, epoch), (epoch - 1) * each):
            warm = min(1, (step + 1) / min(_WARM_UP, _MOST_WARM_UP * steps))
            cosine = (1 + math.cos(math.pi * step / steps)) / 2
            self.optimiser.param_groups[0]["lr"] = recipe.learning_rate * warm * cosine
            losses = self.network.losses(batch)
            total = torch.stack(list(losses.values())).sum()
            if not total.isfinite():
                raise ModelError(f"training diverged in epoch {epoch}: lower the learning rate")
            self.optimiser.zero_grad()
            total.backward()
            self.optimiser.step()
            for name, loss in losses.items():
                seen[name].append(loss.item())
        return {name: float(np.mean(values)) for name, values in seen.items()}

    @torch.no_grad()
    def validate(self, sources: Sequence[Source], name: str) -> dict[str, float]:
        """The loss, and the IoU unless it would take a pass for every candidate."""
        if not sources:
            return {}
        torch.manual_seed(self.recipe.seed)
        self.network.eval()
        sums: defaultdict[str, float] = defaultdict(float)
        for batch in self.batches(sources, 0):
            loss = sum(self.network.losses(batch).values())
            sums[f"{name} loss"] += float(loss) * len(batch.label)
            if not isinstance(self.network, Ranker):
                box = self.network(batch.layers, batch.ratio)[0]
                sums[f"{name} IoU"] += float(geometry.iou(box, batch.label).sum())
        return {key: total / len(sources) for key, total in sums.items()}


def _merit(row: dict[str, float]) -> float:
    """Real photos decide if there are any, then the paper's lowest loss, else the last epoch."""
    for name, sign in (("real IoU", 1), ("real loss", -1), ("held-out loss", -1)):
        if name in row:
            return sign * row[name]
    return row["epoch"]


def _start_from(network: CropNetwork, run: Path) -> list[str]:
    """Load another run's chosen weights, and return the names of what it was trained on."""
    earlier = read_checkpoint(run, "cropper")
    try:
        network.load_state_dict(earlier["chosen"])
    except RuntimeError as error:
        raise UsageError(f"{run}: its model, backbone or inputs differ from this run's") from error
    return earlier["data"]


def train(
    data: Path,
    run: Path,
    recipe: Recipe,
    machine: Machine = Machine(),
    *,
    start_from: Path | None = None,
    choose_on: Path | None = None,
) -> None:
    """``choose_on`` is a labelled set, a slice of whose train split picks the epoch to keep."""
    saved = resumed(run, "cropper", asdict(recipe))
    folders = [f and f.resolve().name for f in (data, start_from, choose_on)]
    if saved and saved["folders"] != folders:
        raise UsageError(f"{run}: holds a run on other folders ({saved['folders']})")
    torch.manual_seed(recipe.seed)
    fresh = not (saved or start_from)
    network = build(recipe, pretrained=recipe.pretrained and fresh)
    trainer = _Trainer(network, recipe, machine)
    state: dict[str, Any] = saved or {"history": [], "folders": folders, "data": folders[:1]}
    if saved:
        network.load_state_dict(saved["network"])
        trainer.optimiser.load_state_dict(saved["optimiser"])
    elif start_from:
        state["data"] = [*_start_from(network, start_from), folders[0]]

    training, validation = read_sources(data, recipe)
    real = held_out(read_examples(choose_on, "train"), recipe.hold_out)[1] if choose_on else []
    judged = {"held-out": validation, "real": _plain(real)}
    log.info("training on %d photos, with %d held out", len(training), len(validation))
    if not saved:
        network.eval().prepare(trainer.batches(training, 0), fresh=fresh)

    history = state["history"]
    for epoch in range(len(history) + 1, recipe.epochs + 1):
        row = trainer.learn(training, epoch)
        for name, sources in judged.items():
            row |= trainer.validate(sources, name)
        figures = ", ".join(f"{name} {value:.3f}" for name, value in row.items())
        history.append({"epoch": epoch} | row)
        if max(history, key=_merit) is history[-1]:
            state |= {"chosen": copy.deepcopy(network.state_dict()), "epoch": epoch}
        state |= {"network": network.state_dict(), "optimiser": trainer.optimiser.state_dict()}
        write_checkpoint(run, "cropper", asdict(recipe), state)
        write_curves(run, history)
        log.info("epoch %d of %d: %s", epoch, recipe.epochs, figures)
    log.info("chose epoch %d", state["epoch"])
