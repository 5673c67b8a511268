"""A whole run of the factory, from a folder of photos to a training set."""

import io
import json
import logging
import time
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

from anyratio.batch.discovery import Input, find_inputs
from anyratio.batch.executors.ray import Cluster
from anyratio.batch.runner import Run
from anyratio.core import serialization
from anyratio.core.errors import ModelError, UsageError
from anyratio.image_io.encoding import write_output_file
from anyratio.lab.factory import dataset, models, report
from anyratio.lab.factory.job import FactoryJob, paint_patches
from anyratio.lab.factory.recipe import Recipe

log = logging.getLogger(__name__)

_PROGRESS_EVERY = 30  # seconds


def job_for(
    recipe: Recipe, photos: Path, masks: Path | None = None, device: str | None = None
) -> FactoryJob:
    """The job with the parts that the recipe names. Only diffusion looks for a GPU unasked."""
    if masks and recipe.classes:
        raise UsageError("your own masks already say what the subject is: give them or classes")
    if masks and photos.resolve().is_relative_to(masks.resolve()):
        raise UsageError(f"{masks}: the masks need a folder that does not hold the photos")
    diffusion = recipe.painter == "diffusion"
    device = device or ("auto" if diffusion else "cpu")
    # Beside patches, the detector is much of the time; beside diffusion, next to none.
    side = models.FULL_SIDE if diffusion else models.QUICK_SIDE
    detector = models.Detr(recipe.detector, side, device) if recipe.classes else None
    known = detector.classes() if detector else []
    if unknown := [name for name in recipe.classes if name not in known]:
        raise UsageError(f"the detector has no class {unknown[0]!r}; it has {', '.join(known)}")
    inpainter = models.StableDiffusion(recipe.inpainter, recipe.steps, device)
    return FactoryJob(
        recipe,
        photos,
        masks,
        detector,
        captioner=models.Blip2(recipe.captioner, device) if diffusion else None,
        painter=inpainter if diffusion else paint_patches,
        on_gpu=device != "cpu",
    )


def make(job: FactoryJob, out: Path, where: int | Cluster | None = None) -> list[str]:
    """Paint what ``out`` still lacks. Returns one message for each photo that failed."""
    items = [item for item in find_inputs([job.photos], out) if _is_photo(item, job.masks)]
    if not items or items[0].path == job.photos:
        raise UsageError(items[0].error if items else f"{job.photos}: no photos in this folder")
    _claim(out, job)
    errors, skipped, last_said = [], 0, time.monotonic()
    with closing(Run(job, items, out).iter_rows(where)) as results:
        for count, (row,) in enumerate(results, 1):
            if row.get("fatal"):
                raise ModelError(row["error"])
            if row["error"]:
                errors.append(row["error"])
                log.error("error: %s", row["error"])
            skipped += row["skipped"]
            if count == len(items) or time.monotonic() - last_said > _PROGRESS_EVERY:
                log.info("%d of %d photos; %d were done already", count, len(items), skipped)
                last_said = time.monotonic()
    return errors


def review(out: Path) -> list[str]:
    """Draw the contact sheet, and say what each filter rejected."""
    records, sheet = dataset.read_records(out), io.BytesIO()
    report.sheet(records).save(sheet, "JPEG", quality=90)
    write_output_file(out / dataset.SHEET_NAME, sheet.getvalue())
    return list(report.summary(records, dataset.read_quality(out)))


def _is_photo(item: Input, masks: Path | None) -> bool:
    """Masks and other training sets may lie among the photos."""
    path = Path(item.name)
    is_sheet = path.name == dataset.SHEET_NAME and path.with_name(dataset.RECIPE_NAME).exists()
    return not (is_sheet or (masks and path.resolve().is_relative_to(masks.resolve())))


def _claim(out: Path, job: FactoryJob) -> None:
    """One set has one recipe, and a mistyped option must not paint over days of work."""
    recipe = asdict(job.recipe) | {"masks": job.masks is not None}
    document = serialization.dumps({"version": dataset.DATASET_VERSION, "recipe": recipe})
    wanted = json.loads(document)["recipe"]
    if not (out / dataset.RECIPE_NAME).exists():
        if out.is_file() or any(out.glob("[!.]*")):
            raise UsageError(f"{out}: holds other files; a training set needs a folder of its own")
    elif (found := dataset.read_recipe(out)) != wanted and any(dataset.record_files(out)):
        changed = [f"{key} {found.get(key)}" for key in wanted if found.get(key) != wanted[key]]
        raise UsageError(
            f"{out}: was made with {', '.join(changed)}; repeat that or use a new folder"
        )
    write_output_file(out / dataset.RECIPE_NAME, f"{document}\n".encode())
