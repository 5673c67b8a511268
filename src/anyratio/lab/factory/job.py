"""One photo through the factory: subject, caption, then each canvas."""

import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from anyratio import api
from anyratio.batch.jobs.base import WORKER_BYTES, Job, JobOutput, JobResult
from anyratio.batch.storage import compute_digest
from anyratio.core import serialization
from anyratio.core.errors import ModelError, PhotoError
from anyratio.core.geometry import Box, Size
from anyratio.core.protocols import PaintJob
from anyratio.core.scene import Scene
from anyratio.image_io.encoding import encode_map
from anyratio.imageops.arrays import Mask, Pixels
from anyratio.imageops.resize import resize_map, resize_mask
from anyratio.lab.factory import dataset, disguise, placement, splits, subjects
from anyratio.lab.factory.recipe import Recipe
from anyratio.lab.factory.subjects import Detector, Subject
from anyratio.perception.finder import load_finder
from anyratio.planning import regions

Captioner = Callable[[Pixels], str]
Outpainter = Callable[[PaintJob, str], Pixels]  # takes the caption; returns the whole canvas

JPEG_QUALITY = 92
DETECTOR_BYTES = 1 << 30
FAINT = 0.3  # on the subject map


def paint_patches(job: PaintJob, caption: str) -> Pixels:
    from anyratio.render import patchmatch

    return patchmatch.paint(job)


class Source(NamedTuple):
    """What is placed on a canvas: a photo's proxy, or a part of it."""

    rgb: Pixels
    barred: Mask
    subject: Subject
    own_mask: bool

    def part(self, window: Box) -> "Source":
        box = self.subject.box and self.subject.box.intersect(window)
        x, y = window[:2]
        subject = self.subject._replace(
            box=box.inset(-x, -y, x, y) if box and box.area else None,
            mask=self.subject.mask[window.slices],
        )
        return Source(self.rgb[window.slices], self.barred[window.slices], subject, self.own_mask)

    @property
    def size(self) -> Size:
        return self.rgb.shape[1], self.rgb.shape[0]


@dataclass(frozen=True)
class FactoryJob(Job):
    """The parts go to worker processes: each is a module's function or a frozen dataclass."""

    recipe: Recipe
    photos: Path = field(compare=False)
    masks: Path | None = field(default=None, compare=False)
    detector: Detector | None = None
    captioner: Captioner | None = None
    painter: Outpainter = paint_patches
    on_gpu: bool = field(default=False, compare=False)

    identifies_by_path = True  # a training set mirrors its photo directory

    def __call__(self, path: Path) -> JobResult:
        try:
            return self._done(path, self._files(path))
        except ModelError as error:
            done = self.make_failure(path, str(error))
            done.outputs[0].row["fatal"] = True  # every other photo would fail alike
            return done

    def make_failure(self, path: Path, error: str) -> JobResult:
        return self._done(path, {}, error)

    def get_dependencies(self, path: Path) -> Sequence[Path]:
        if self.masks is None:
            return []
        return [self.masks / path.relative_to(self.photos).with_suffix(".png")]

    def compute_fingerprint(self) -> str:
        # Days of painting must outlive an upgrade; any canvas of this format is still a good one.
        return f"training set {dataset.DATASET_VERSION}"

    def estimate_memory(self, pixels: int) -> int:
        return super().estimate_memory(pixels) + (DETECTOR_BYTES if self.detector else WORKER_BYTES)

    def get_default_timeout(self) -> float:
        return 3600 * (1 + self.recipe.canvases)  # diffusion may run on the CPU

    @property
    def requires_gpu(self) -> bool:
        return self.on_gpu

    def _files(self, path: Path) -> dict[str, bytes]:
        name, photo = path.relative_to(self.photos), compute_digest(path.read_bytes())
        group = name.parts[0] if self.recipe.split_by_folder and name.parent.parts else photo
        split = splits.draw_split(group)
        if self.recipe.control and split == "train":
            return {}

        own_mask = next(iter(self.get_dependencies(path)), None)
        if own_mask and not own_mask.is_file():
            raise PhotoError(f"its mask, {own_mask}, is missing")
        scene = api.analyse(path, subject=own_mask)
        source = self._source(scene)
        reason = source.subject.rejected
        count = self.recipe.canvases if self.recipe.keep_rejected or not reason else 0
        caption = self.captioner(source.rgb) if self.captioner and count else ""
        files: dict[str, bytes] = {}
        canvases = []
        for index in range(count):
            rng = np.random.default_rng([self.recipe.seed, int(photo, 16), index])
            window: Box | None = Box.from_size(source.size)
            if self.recipe.control:
                window = placement.bad_part(source.size, source.subject.box, rng)
            if window is None:
                break
            image, mask, entry = self._canvas(source.part(window), caption, rng)
            files.update(zip(dataset.file_endings(index), (image, mask), strict=True))
            canvases.append(entry)
        record = {
            "version": dataset.DATASET_VERSION,
            "photo": photo,
            "source": name.as_posix(),
            "fingerprint": f"{splits.fingerprint(scene.proxy):016x}",
            "split": split,
            "class": source.subject.name,
            "rejected": {"subject": reason} if reason else {},
            "caption": caption,
            "canvases": canvases,
        }
        # Last, so that a reader never finds a record without its pictures.
        files[dataset.RECORD_ENDING] = f"{serialization.dumps(record)}\n".encode()
        return files

    def _done(self, path: Path, files: dict[str, bytes], error: str | None = None) -> JobResult:
        row = {"input": str(path), "output": None, "error": error}
        return JobResult([JobOutput("canvases", row, files)])

    def _source(self, scene: Scene) -> Source:
        # Less than a fit would bar: paint that avoids all doubtful parts is emptier than the photo.
        barred = regions.dilate_mask(
            regions.compute_protected_mask(scene), 1 + max(scene.proxy_size) // 80
        )
        if self.detector and not scene.has_user_mask:
            faces = [face.rescale_outward(scene.size, scene.proxy_size) for face in scene.faces]
            found = self.detector(scene.proxy)
            subject = subjects.named_subject(scene.subject, found, self.recipe.classes, faces)
            for box, name in found:
                if name == subject.name and box != subject.box:
                    barred[box.slices] = (
                        True  # the map may miss a lesser one, and copies would count
                    )
        else:
            subject = subjects.unnamed_subject(scene.subject, own=scene.has_user_mask)
        return Source(scene.proxy, barred, subject, scene.has_user_mask)

    def _canvas(
        self, source: Source, caption: str, rng: np.random.Generator
    ) -> tuple[bytes, bytes, dict[str, Any]]:
        job, placed = self._lay_out(source, rng)
        label = Box(*job.inner)
        if self.recipe.disguise:
            painted = self.painter(disguise.move_border(job, placed.box, rng), caption)
            painted = disguise.degrade(painted, label, placed.box, rng)
        else:
            painted = self.painter(job, caption)
        subject = self._find_again(painted, placed, label, own=source.own_mask)
        image = io.BytesIO()
        Image.fromarray(painted).save(image, "JPEG", quality=JPEG_QUALITY)
        entry = {
            "size": job.hole.shape[::-1],
            "label": label,
            "subject": subject.box,
            "rejected": {"extra-subject": subject.rejected} if subject.rejected else {},
            "digest": compute_digest(image.getvalue()),
        }
        return image.getvalue(), encode_map(subject.mask), entry

    def _lay_out(self, source: Source, rng: np.random.Generator) -> tuple[PaintJob, Subject]:
        # The patch painter cannot continue a subject, whose straight cut would mark the frame.
        flush = placement.running_off(source.subject.mask > 0.5)
        if not self.recipe.disguise or self.recipe.painter != "patch":
            flush = placement.NO_SIDES
        size, label = placement.place(source.size, self.recipe.side, rng, flush)

        def laid(values: Any) -> Any:
            canvas = np.zeros((size[1], size[0], *values.shape[2:]), values.dtype)
            canvas[label.slices] = values
            return canvas

        rgb = Image.fromarray(source.rgb).resize(label.size, Image.Resampling.BILINEAR)
        job = PaintJob(
            canvas=laid(np.asarray(rgb)),
            hole=~laid(np.ones(label.size[::-1], bool)),
            barred=laid(resize_mask(source.barred, label.size)),
            inner=label,
            reference=source.rgb,
            seed=int(rng.integers(2**31)),
        )
        box, (x, y) = source.subject.box, label[:2]
        box = box and box.rescale_outward(source.size, label.size).inset(x, y, -x, -y)
        mask = laid(resize_map(source.subject.mask, label.size))
        mask[mask < FAINT] = 0  # a haze that ends at the frame would give it away
        return job, Subject(box, source.subject.name, mask, None)

    def _find_again(self, painted: Pixels, placed: Subject, label: Box, *, own: bool) -> Subject:
        subject, named = load_finder()(painted).subject, placed.name != dataset.ANY_SUBJECT
        # Patches leave the subject as it was, so the detector, which is slow, has nothing to add.
        unchanged = self.recipe.painter == "patch"
        if self.detector and named and not unchanged:
            found = [box for box, name in self.detector(painted) if name == placed.name]
        else:
            found = subjects.pieces(subject)
        known = own or (named and unchanged)
        seen = subjects.subject_on_canvas(subject, found, placed, label, known=known)
        # A map of a patch-painted canvas would outline the real part.
        return placed._replace(rejected=seen.rejected) if unchanged else seen
