"""Time and error of the patch painter beside pypatchmatch and a mean fill.

Real pixels of ECSSD photos, which the painter was not tuned on, are hidden and painted again.
Every painter is kept off the subject. Error rewards blur, so `detail` stands beside it: the
contrast between neighbouring painted pixels, as a share of that between the hidden ones.
"""

import argparse
import time
import tracemalloc
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from anyratio.core.protocols import PaintJob
from anyratio.imageops.arrays import Mask, Pixels
from anyratio.render.patchmatch import paint

Paint = Callable[[PaintJob], Pixels]
Box = tuple[int, int, int, int]


def mean_fill(job: PaintJob) -> Pixels:
    job.canvas[job.hole] = job.canvas[~(job.hole | job.barred)].mean(axis=0)
    return job.canvas


def painters() -> dict[str, Paint]:
    found: dict[str, Paint] = {"anyratio": paint, "mean fill": mean_fill}
    try:
        import patchmatch  # type: ignore[import-not-found]
    except ImportError:
        print("pypatchmatch is left out: pip install 'anyratio[bench]'")
        return found
    # Radius 3 is what its examples use; its default of 15 is far slower.
    found["pypatchmatch"] = lambda job: patchmatch.inpaint(
        job.canvas, job.hole, global_mask=job.barred, patch_size=3
    )
    return found


def margins(subject: Mask, index: int) -> tuple[Mask, Box]:
    """A fifth of the photo on each of two opposite sides."""
    height, width = subject.shape
    x, y = (width // 5, 0) if index % 2 else (0, height // 5)
    hole = np.ones_like(subject)
    hole[y : height - y, x : width - x] = False
    return hole, (x, y, width - x, height - y)


def holes(subject: Mask, index: int) -> tuple[Mask, Box]:
    """Wandering scars and a blot, in the background."""
    height, width = subject.shape
    random = np.random.default_rng(index)
    image = Image.new("1", (width, height))
    draw = ImageDraw.Draw(image)
    for _ in range(3):
        xs = random.integers(width) + random.integers(-20, 21, 8).cumsum()
        path = np.column_stack([xs, np.linspace(0, height, 8)]).ravel().tolist()
        draw.line(path, fill=1, width=int(random.integers(6, 28)), joint="curve")
    draw.circle((int(random.integers(width)), int(random.integers(height))), 35, fill=1)
    return np.array(image) & ~subject, (0, 0, width, height)


def timed(painter: Paint, job: PaintJob) -> tuple[Pixels, float]:
    job = replace(job, canvas=job.canvas.copy())
    start = time.process_time()
    return painter(job), (time.process_time() - start) * 1000


def contrast(pixels: Pixels, hole: Mask) -> float:
    steps = np.abs(np.diff(pixels.astype(np.float32), axis=1))
    return float(steps[hole[:, 1:] & hole[:, :-1]].mean())


def compare(folder: Path, count: int) -> None:
    paths = sorted((folder / "images").iterdir())
    paths = paths[:: max(1, len(paths) // count)][:count]
    candidates = painters()
    print(f"| {len(paths)} photos | Painter | ms | MAE | RMSE | Detail |\n" + "|---" * 6 + "|")
    for hide in (holes, margins):
        scores: dict[str, list[tuple[float, ...]]] = {name: [] for name in candidates}
        for index, path in enumerate(paths):
            truth = np.array(Image.open(path).convert("RGB"))
            mask = Image.open(next((folder / "masks").glob(f"{path.stem}.*"))).convert("L")
            subject = np.array(mask.filter(ImageFilter.MaxFilter(7))) > 127
            hole, inner = hide(subject, index)
            canvas = truth * ~hole[..., None]
            job = PaintJob(canvas, hole, subject & ~hole, inner, canvas, seed=0)
            for name, painter in candidates.items():
                painted, ms = timed(painter, job)
                error = painted[hole].astype(np.float32) - truth[hole]
                mae, rmse = np.abs(error).mean(), np.sqrt(np.square(error).mean())
                scores[name].append((ms, mae, rmse, contrast(painted, hole), contrast(truth, hole)))
        for name, rows in scores.items():
            ms, mae, rmse, detail, real = np.mean(rows, axis=0)
            figures = f"{ms:.0f} | {mae:.1f} | {rmse:.1f} | {detail / real:.2f}"
            print(f"| {hide.__name__} | {name} | {figures} |")


def extended(photo: Image.Image) -> PaintJob:
    """The photo in the middle of a 9:16 canvas."""
    width, height = photo.size
    extra = width * 16 // 9 - height
    rows = (extra // 2, extra - extra // 2)
    canvas = np.pad(np.asarray(photo), (rows, (0, 0), (0, 0)))
    hole = np.pad(np.zeros((height, width), np.bool_), (rows, (0, 0)), constant_values=True)
    inner = (0, rows[0], width, rows[0] + height)
    return PaintJob(canvas, hole, np.zeros_like(hole), inner, np.array(photo.reduce(8)), seed=0)


def scale_up(folder: Path) -> None:
    print("\n| To 9:16 | Canvas MP | ms | ms to copy it | Extra MB |\n" + "|---" * 5 + "|")
    for path in sorted(folder.iterdir()):
        full = Image.open(path).convert("RGB")
        small = full.copy()
        small.thumbnail((1024, 1024))
        for photo in (small, full):
            job = extended(photo)
            ms = min(timed(paint, job)[1] for _ in range(3))
            copy_ms = min(timed(lambda job: job.canvas.copy(), job)[1] for _ in range(3))
            tracemalloc.start()  # sees everything, because the kernels allocate nothing
            paint(job)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            figures = f"{job.hole.size / 1e6:.1f} | {ms:.0f} | {copy_ms:.0f} | {peak / 1e6:.0f}"
            print(f"| {photo.width}x{photo.height} | {figures} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds ecssd/images, ecssd/masks and large")
    parser.add_argument("--photos", type=int, default=40)
    arguments = parser.parse_args()
    paint(extended(Image.effect_noise((64, 64), 30).convert("RGB")))  # compiles the kernels
    compare(arguments.data / "ecssd", arguments.photos)
    scale_up(arguments.data / "large")


if __name__ == "__main__":
    main()
