"""Score croppers and rules on labelled photos, with whichever measures the labels allow."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from anyratio.core.geometry import compute_box_iou
from anyratio.core.protocols import Composition, CropProposer
from anyratio.imageops.arrays import FloatArray
from anyratio.lab import metrics
from anyratio.lab.cropper.examples import Example
from anyratio.lab.cropper.rules import RULES, toward
from anyratio.perception.crop_scorer import OnnxCropper

Figures = dict[str, list[float]]  # each measure's value for every photo, or every pair
Table = dict[str, Figures]

_SHIFTS, _SLIDES = np.linspace(0, 1, 11), np.linspace(0, 1, 21)


def open_cropper(folder: Path, device: str = "cpu") -> CropProposer:
    """Exported weights, or a training run."""
    if (folder / "model.json").exists():
        return OnnxCropper(folder)
    from anyratio.lab.cropper.models import TorchCropper, load_run
    from anyratio.lab.cropper.train import device_of

    network, recipe, _ = load_run(folder)
    return TorchCropper(network.to(device_of(device)), recipe.side)


def placed(
    composition: Composition, size: FloatArray, positions: NDArray[np.floating]
) -> FloatArray:
    """The best of some windows of one size; of equals, the most central."""
    starts = (1 - size) * positions[np.argsort(np.square(positions - 0.5).sum(1), kind="stable")]
    boxes = np.hstack([starts, starts + size]).astype(np.float32)
    return boxes[np.argmax(composition.scores(boxes))]


def measure(composition: Composition, example: Example) -> Figures:
    iou, displacement = metrics.iou_and_displacement(composition.box, example.crops)
    figures = {"IoU": [iou], "Disp": [displacement]}
    label = example.crops[:1]
    size = label[0, 2:] - label[0, :2]
    for name, window, positions in (
        ("Placed, own size", size, np.dstack(np.meshgrid(_SHIFTS, _SHIFTS)).reshape(-1, 2)),
        ("Placed, full size", size / size.max(), np.c_[_SLIDES, _SLIDES]),
    ):
        figures[name] = [
            compute_box_iou(placed(composition, window, positions)[None], label).item()
        ]
    if len(example.pairs):
        scores = composition.scores(example.pairs.reshape(-1, 4)).reshape(-1, 2)
        figures["Pairs"] = metrics.pair_agreement(scores, example.votes)
    if len(example.rated):
        scores = composition.scores(example.rated)
        figures["SRCC"] = [metrics.rank_correlation(scores, example.ratings)]
        for best in (5, 10):
            figures[f"Acc{best}"] = [metrics.top_accuracy(scores, example.ratings, best)]
    return figures


def evaluate(examples: list[Example], croppers: Mapping[str, CropProposer]) -> dict[str, Table]:
    """A table for each group of examples, with the rules first."""
    tables: dict[str, Table] = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    all_boxed = all(example.subject is not None for example in examples)
    for example in examples:
        seen = example.look()
        answers = {name: rule(*seen) for name, rule in RULES.items()}
        if all_boxed and example.subject is not None:
            answers["a third of the way to the set's own subject box"] = toward(example.subject)
        answers |= {name: cropper(*seen) for name, cropper in croppers.items()}
        for name, composition in answers.items():
            for column, values in measure(composition, example).items():
                tables[example.group][name][column] += values
    return tables


def markdown(title: str, table: Table) -> Iterator[str]:
    """Means, and for the first column its standard error."""
    first = next(iter(table.values()))
    lead = next(iter(first))
    yield _row([f"{title} ({len(first[lead])} photos)", *first])
    yield "|---" * (1 + len(first)) + "|"
    for name, figures in table.items():
        cells = [f"{np.mean(values):.3f}" if values else "" for values in figures.values()]
        cells[0] += f" ± {np.std(figures[lead]) / len(figures[lead]) ** 0.5:.3f}"
        yield _row([name, *cells])


def _row(cells: Iterable[str]) -> str:
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"
