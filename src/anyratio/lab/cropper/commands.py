"""The command line for training, exporting and scoring croppers."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from anyratio.lab.cropper.recipe import ExtraChannel, Frozen, ModelName, Recipe, recipe_for

if TYPE_CHECKING:
    from anyratio.core.protocols import CropProposer

_FOLDER: dict[str, Any] = {"exists": True, "file_okay": False}
Out = Annotated[Path, Option("--out", "-o", metavar="DIR", help="The folder for results.")]
Device = Annotated[str, Option(help="As torch names it: cpu, cuda, cuda:1, mps.")]
Models = Annotated[
    list[Path] | None,
    Option("--model", **_FOLDER, help="A run or exported weights. Repeat for more."),
]
Margins = Annotated[
    tuple[float, float] | None,
    Option(min=0, max=1, metavar="X Y", help="The share shown of each view's margins."),
]


def train_cropper(
    data: Annotated[
        Path, Argument(**_FOLDER, help="The factory's output, or photos with labelled crops.")
    ],
    out: Out,
    model: Annotated[ModelName, Option(help="Each has its own defaults.")] = "composer",
    backbone: Annotated[str | None, Option(help="A timm model.")] = None,
    pretrained: Annotated[bool, Option(help="Download the backbone's weights.")] = True,
    frozen: Annotated[Frozen | None, Option(help="What of the backbone is not trained.")] = None,
    side: Annotated[int | None, Option(min=32, max=1024, help="Of the network's input.")] = None,
    image: Annotated[bool, Option(help="Show the network the photo.")] = True,
    subject: Annotated[bool, Option(help="Show the network the subject mask.")] = True,
    extra: Annotated[ExtraChannel, Option(help="A further input channel.")] = Recipe.extra,
    depth_model: Annotated[str, Option(help="For --extra depth.")] = Recipe.depth_model,
    boundary_loss: Annotated[bool, Option(help="GenCrop's subject boundary loss.")] = True,
    without_filter: Annotated[
        list[str] | None, Option(metavar="NAME", help="subject, extra-subject or quality.")
    ] = None,
    classes: Annotated[
        list[str] | None, Option("--class", metavar="NAME", help="Train on this class only.")
    ] = None,
    photos: Annotated[int | None, Option(min=1, help="Train on at most this many.")] = None,
    margins: Margins = None,
    augment: Annotated[float | None, Option(min=0, max=1, help="1 is the paper's.")] = None,
    hold_out: Annotated[
        int, Option(min=0, metavar="N", help="Hold out every Nth labelled photo; 0 for none.")
    ] = Recipe.hold_out,
    start_from: Annotated[Path | None, Option(**_FOLDER, help="A run to fine-tune.")] = None,
    choose_on: Annotated[
        Path | None, Option(**_FOLDER, help="Labelled photos that choose the epoch to keep.")
    ] = None,
    epochs: Annotated[int | None, Option(min=1)] = None,
    batch: Annotated[int | None, Option(min=1)] = None,
    learning_rate: Annotated[float | None, Option(min=0)] = None,
    seed: Annotated[int, Option(min=0, max=2**32)] = Recipe.seed,
    device: Device = "cpu",
    bfloat16: Annotated[bool, Option(help="Twice as fast where the chip has it.")] = False,
    workers: Annotated[int, Option(min=0, help="Processes that prepare samples.")] = 0,
) -> None:
    """Train a cropper. Run it again to resume."""
    from anyratio.lab.cropper.train import Machine, train

    recipe = recipe_for(
        model,
        backbone=backbone,
        pretrained=pretrained,
        frozen=frozen,
        side=side,
        image=image,
        subject=subject,
        extra=extra,
        depth_model=depth_model,
        boundary_loss=boundary_loss,
        without_filters=tuple(without_filter or ()),
        classes=tuple(classes or ()),
        photos=photos,
        margins=margins,
        augment=augment,
        hold_out=hold_out,
        epochs=epochs,
        batch=batch,
        learning_rate=learning_rate,
        seed=seed,
    )
    machine = Machine(device, bfloat16, workers)
    train(data, out, recipe, machine, start_from=start_from, choose_on=choose_on)


def export_cropper(
    run: Annotated[Path, Argument(**_FOLDER, help="A training run's folder.")],
    photos: Annotated[Path, Option(**_FOLDER, help="Photos on which ONNX must agree with torch.")],
    out: Out,
) -> None:
    """Export the best epoch so far of a cropper's run."""
    from anyratio.lab.cropper.export import export

    export(run, photos, out)


def _croppers(folders: list[Path] | None, device: str) -> dict[str, "CropProposer"]:
    from anyratio.lab.cropper.evaluate import open_cropper
    from anyratio.perception.crop_scorer import load_cropper

    return {str(f): open_cropper(f, device) for f in folders or ()} or {"shipped": load_cropper()}


def evaluate_cropper(
    data: Annotated[
        Path, Argument(**_FOLDER, help="FCDB, FLMS, SACD, GAICD, a GenCrop set or your own.")
    ],
    models: Models = None,
    split: Annotated[str, Option(help="train, test, or for FCDB people.")] = "test",
    device: Device = "cpu",
) -> None:
    """Print croppers' scores beside the trivial rules', in Markdown."""
    from anyratio.lab.cropper.evaluate import evaluate, markdown
    from anyratio.lab.cropper.loaders import read_examples

    for group, table in evaluate(read_examples(data, split), _croppers(models, device)).items():
        print(*markdown(group or split, table), "", sep="\n")


def leak_test(
    good: Annotated[Path, Argument(**_FOLDER, help="The factory's output.")],
    control: Annotated[Path, Argument(**_FOLDER, help="Its output with --control.")],
    blind: Annotated[Path, Option(**_FOLDER, help="A run trained with --no-image.")],
    models: Models = None,
    margins: Margins = None,
    device: Device = "cpu",
) -> None:
    """Show whether croppers find badly composed frames as easily as good ones."""
    from anyratio.lab.cropper.evaluate import markdown, open_cropper
    from anyratio.lab.cropper.leak import gains

    reference, croppers = open_cropper(blind, device), _croppers(models, device)
    for title, folder in (("good frames", good), ("bad frames", control)):
        print(
            *markdown(title, gains(folder, reference, croppers, margins or Recipe.margins)),
            "",
            sep="\n",
        )


COMMANDS = (train_cropper, export_cropper, evaluate_cropper, leak_test)
