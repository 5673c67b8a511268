"""anyratio render"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from anyratio import api
from anyratio.batch.workers import own_process
from anyratio.cli.console import say
from anyratio.cli.options import MaxPixels, Quality
from anyratio.core import cores
from anyratio.core.errors import OutputError, UsageError
from anyratio.core.plan import Plan
from anyratio.core.settings import DEFAULTS, QUALITY, format_named
from anyratio.delivery import file_reasons
from anyratio.photo.masks import carry_mask_file
from anyratio.photo.write import write_atomically


def render(
    plan: Annotated[Path, Argument(exists=True, dir_okay=False, help="From 'fit --save-plans'.")],
    photo: Annotated[Path, Argument(help="The plan's photo, at any size.")],
    out: Annotated[Path, Option("--out", "-o", metavar="FILE", help="A new file.")],
    mask: Annotated[
        bool, Option("--mask", help="PHOTO is a mask: keep its values, paint nothing.")
    ] = False,
    quality: Quality = QUALITY,
    max_pixels: MaxPixels = DEFAULTS.max_pixels,
) -> None:
    """Carry out a saved, perhaps edited, plan."""
    own_process(cores.threads())
    try:
        loaded = Plan.from_json(plan.read_bytes())
    except UsageError as error:
        raise UsageError(f"{plan}: {error}") from error
    if out.exists():
        raise OutputError(f"cannot write {out}: it already exists")
    if not mask:
        result = api.apply_plan(photo, loaded, max_pixels=max_pixels)
        result.save(out, quality)
        for note in (
            *result.review,
            *file_reasons(result, format_named(out.suffix), 0),
            *result.notes,
        ):
            say(f"note: {note}")
    elif out.suffix.lower() == ".png":
        write_atomically(out, carry_mask_file(photo, loaded, max_pixels))
    else:
        raise UsageError(f"{out}: a mask is written as .png, which keeps its values")
    say(f"written to {out}")
