"""Synthetic images and scenes with known contents."""

import io
from importlib.resources import files

import numpy as np
from PIL import Image

import anyratio
from anyratio import Findings


def load_sample(name):
    return Image.open(files("skimage.data") / name).convert("RGB")


def make_noise(size, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (size[1], size[0], 3), np.uint8)


def encode_sample(image, format, **options):
    buffer = io.BytesIO()
    image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    image.save(buffer, format, **options)
    return buffer.getvalue()


def make_box_mask(size, *boxes):
    mask = np.zeros(size[::-1], bool)
    for x0, y0, x1, y1 in boxes:
        mask[y0:y1, x0:x1] = True
    return mask


def make_scene(photo, subject=(), faces=(), text=()):
    """Return a scene whose subject, faces and text are the given boxes."""
    photo = make_noise(photo) if isinstance(photo, tuple) else photo
    size = photo.shape[1::-1]

    def find_subjects(rgb):
        def make_map(boxes):
            mask = Image.fromarray(make_box_mask(size, *boxes).astype(np.float32))
            return np.asarray(mask.resize(rgb.shape[1::-1], Image.Resampling.BOX))

        rows = [[*(np.array(face) / np.tile(size, 2)), 0.9] for face in faces]
        return Findings(
            make_map(subject), make_map(text), np.array(rows, np.float32).reshape(-1, 5)
        )

    return anyratio.analyse(photo, finder=find_subjects)


def contains_box(outer, inner):
    return all(outer[i] <= inner[i] and inner[i + 2] <= outer[i + 2] for i in (0, 1))


def compute_retained_fraction(plan, box):
    """Return the fraction of a box's pixels that a plan at source scale keeps."""
    mask = make_box_mask(plan.source_size, box)
    return plan.apply(mask).sum() / mask.sum()


def locate_box(plan, box):
    """Return the output rows and columns that a source box maps to."""
    ys, xs = np.nonzero(plan.apply(make_box_mask(plan.source_size, box)))
    return np.s_[ys.min() : ys.max() + 1, xs.min() : xs.max() + 1]


def measure_duration(image):
    """Return an animation's duration in milliseconds; 0 for a still."""
    total = 0
    for index in range(image.info.get("default_image", 0), getattr(image, "n_frames", 1)):
        image.seek(index)
        image.load()
        total += image.info.get("duration", 0)
    return round(total) if getattr(image, "is_animated", False) else 0
