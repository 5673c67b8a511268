"""anyratio lab: each command imports its own heavy parts when it runs."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from anyratio.cli.console import print_stderr
from anyratio.cli.options import Out
from anyratio.core.errors import UsageError, make_missing_extra_error
from anyratio.core.options import DEFAULTS
from anyratio.core.target import Target
from anyratio.lab.cropper import commands as cropper
from anyratio.lab.factory import commands as factory
from anyratio.lab.rating.commands import rating_sheet, rating_tally
from anyratio.lab.subject.recipe import Recipe

app = typer.Typer(
    no_args_is_help=True, rich_markup_mode=None, help="Training, export and evaluation."
)
app.command()(rating_sheet)
app.command()(rating_tally)


def _folder(help: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = Option(exists=True, file_okay=False, metavar="DIR", help=help)
    return option


class _Say(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print_stderr(self.format(record))


@contextmanager
def _lab_extra() -> Iterator[None]:
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%X", handlers=[_Say()])
    logging.getLogger("anyratio").setLevel(logging.INFO)
    try:
        yield
    except ModuleNotFoundError as error:
        raise make_missing_extra_error(f"this needs {error.name}", "lab") from error


for _command in (*factory.COMMANDS, *cropper.COMMANDS):
    app.command()(_lab_extra()(_command))


@app.command()
def train_subject(
    masks: Annotated[Path, _folder("Holds images/ and masks/.")],
    faces: Annotated[Path, _folder("Holds labels.jsonl and its photos.")],
    fonts: Annotated[Path, _folder("Fonts to draw words with.")],
    unlabelled: Annotated[list[Path] | None, _folder("Photos for the teacher to label.")] = None,
    faceless: Annotated[list[Path] | None, _folder("Photos known to hold no human face.")] = None,
    out: Out = Path("runs/subject"),
    backbone: Annotated[str, Option(help="A timm model.")] = Recipe.backbone,
    teacher: Annotated[str, Option(help="A DINOv2 model or its folder.")] = Recipe.teacher,
    steps: Annotated[int, Option(min=1)] = Recipe.steps,
    seed: int = Recipe.seed,
) -> None:
    """Train the subject finder and export it to DIR/weights. Run it again to resume."""
    with _lab_extra():
        from anyratio.lab.subject.corpus import Folders
        from anyratio.lab.subject.export import export
        from anyratio.lab.subject.train import train

        folders = Folders(masks, faces, tuple(unlabelled or ()), tuple(faceless or ()))
        train(
            folders, fonts, out, Recipe(backbone=backbone, teacher=teacher, steps=steps, seed=seed)
        )
        export(out, masks / "images", out / "weights")


@app.command()
def export_subject(
    run: Annotated[Path, Argument(help="A training run's folder.")],
    photos: Annotated[Path, _folder("Photos on which ONNX must agree with torch.")],
    out: Out,
) -> None:
    """Export a run's latest checkpoint, finished or not."""
    with _lab_extra():
        from anyratio.lab.subject.export import export

        export(run, photos, out)


@app.command()
def sdr(
    photos: Annotated[Path, Argument(exists=True, file_okay=False, help="A folder of photos.")],
    to: Annotated[
        list[str] | None, Option(metavar="RATIO", help="[default: the paper's four]")
    ] = None,
    truth: Annotated[Path | None, _folder("People's masks, to judge by.")] = None,
    saliency: Annotated[Path | None, _folder("Someone else's saliency maps, to steer by.")] = None,
    tolerance: Annotated[list[float] | None, Option(help="Add a row for this tolerance.")] = None,
    ablations: Annotated[bool, Option("--ablations", help="Add the paper's ablations.")] = False,
    fill: Annotated[str, Option(help="The painter.")] = DEFAULTS.fill,
    out: Annotated[
        Path | None, Option("--out", "-o", help="A new folder to keep the pictures in.")
    ] = None,
) -> None:
    """Print PruneRepaint's SDR table, with baselines, in Markdown."""
    from anyratio.lab import sdr as study

    targets = [Target.parse(text) for text in to or study.PAPER_TARGETS]
    if any(target.size or not target.ratio for target in targets):
        raise UsageError("SDR is measured at the source's scale, so --to takes ratios only")
    if out and out.exists():
        raise UsageError(f"{out}: already exists")
    methods = study.planners(fill, tolerance or (), ablations=ablations)
    for line in study.Study(photos, truth, saliency, out).run(methods, targets):
        print(line)
    print(f"\n{study.departures(fill, saliency)}")
