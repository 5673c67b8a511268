"""PruneRepaint's painter: Stable Diffusion 1.5 with ControlNet-inpaint and IP-Adapter Plus."""

import os
import threading
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any, ClassVar, Self

import numpy as np
from PIL import Image, ImageFilter

from anyratio.core.errors import ModelError, UsageError
from anyratio.core.fills import DIFFUSION_PREFIX
from anyratio.core.protocols import PaintJob
from anyratio.imageops.arrays import FloatArray, Mask, Pixels
from anyratio.imageops.resize import resize_image, resize_map
from anyratio.render.pretrained import (
    convert_finite_image,
    select_device_and_dtype,
    translate_model_errors,
    validate_model_source,
)

LONG_SIDE = 512  # what Stable Diffusion 1.5 was trained at
SHORTEST_SIDE = 64  # one cell at the UNet's coarsest level
CELL = 8  # pixels a side of one latent cell
JOIN_WIDTH = 2  # working pixels beside the hole in which the colour shift is measured

# The published settings.
PROMPT = "best quality, high quality"
NEGATIVE_PROMPT = "monochrome, lowres, bad anatomy, worst quality, low quality"
GUIDANCE = 7.5
CONTROL_SCALE = 0.5
REFERENCE_SCALE = 1.0

DTYPES = ("auto", "float16", "bfloat16", "float32")

# A pipeline keeps its scheduler's state between steps, so threads must take turns.
_ONE_AT_A_TIME = threading.Lock()


@dataclass(frozen=True, kw_only=True)
class DiffusionPainter:
    """A painter that invents content. Its models load on first use, once per process.

    ``model``, ``controlnet`` and ``adapter`` are each a Hugging Face id or a local folder.
    """

    generative: ClassVar[bool] = True

    model: str | Path = "stable-diffusion-v1-5/stable-diffusion-v1-5"
    controlnet: str | Path = "lllyasviel/control_v11p_sd15_inpaint"
    adapter: str | Path = "h94/IP-Adapter"
    adapter_weights: str = "models/ip-adapter-plus_sd15.bin"  # inside `adapter`
    device: str = "auto"
    dtype: str = "auto"
    steps: int = 50

    def __post_init__(self) -> None:
        if not isinstance(self.steps, int) or self.steps < 1:
            raise UsageError(f"diffusion steps must be a whole number above 0, not {self.steps!r}")
        if self.dtype not in DTYPES:
            raise UsageError(f"diffusion dtype must be one of {DTYPES}, not {self.dtype!r}")

    @classmethod
    def from_environment(cls) -> Self:
        """Read each field from its variable: ``steps`` from ``ANYRATIO_DIFFUSION_STEPS``."""
        settings: dict[str, Any] = {}
        for field in fields(cls):
            if value := os.environ.get(DIFFUSION_PREFIX + field.name.upper()):
                is_count = field.type is int and value.isdecimal()
                settings[field.name] = int(value) if is_count else value
        return cls(**settings)

    def __call__(self, job: PaintJob) -> Pixels:
        """Paint ``job.hole`` in place and return the canvas. No other pixel changes."""
        if not job.hole.any():
            return job.canvas
        real, hole_share = _working_copy(job)
        hole = hole_share > 0
        rgb, alpha = real[..., :3], real[..., 3:]
        visible = alpha[..., 0] > 0
        # The encoder sees across the hole's edge, and black there would darken the join.
        start = _spread(rgb, visible)
        painted = self._generate(start, hole, job.reference, job.seed)

        # The autoencoder shifts colours. Measure that along the join and undo it in the hole.
        # Working pixels that straddle the join count, as long as they are mostly real.
        painted += _spread(rgb - painted, _beside(hole_share > 0.5) & visible)
        _composite(job, painted, _spread(alpha, _beside(hole)))
        return job.canvas

    def _generate(self, start: FloatArray, hole: Mask, reference: Pixels, seed: int) -> FloatArray:
        """Run the networks on an RGB picture in 0..1."""
        with _ONE_AT_A_TIME:
            pipeline = _load_pipeline(
                str(self.model),
                str(self.controlnet),
                str(self.adapter),
                self.adapter_weights,
                self.device,
                self.dtype,
            )
            with translate_model_errors("diffusion painting failed"):
                import torch

                output = pipeline(
                    prompt=PROMPT,
                    negative_prompt=NEGATIVE_PROMPT,
                    image=start[None],
                    mask_image=Image.fromarray(_whole_cells(hole)),
                    # ControlNet-inpaint reads -1 as "missing", a value no PIL image can hold.
                    control_image=np.where(hole[..., None], np.float32(-1), start)[None],
                    ip_adapter_image=Image.fromarray(reference),
                    height=hole.shape[0],
                    width=hole.shape[1],
                    num_inference_steps=self.steps,
                    guidance_scale=GUIDANCE,
                    controlnet_conditioning_scale=CONTROL_SCALE,
                    # Noise drawn on the CPU is the same whichever device paints.
                    generator=torch.Generator("cpu").manual_seed(seed),
                    output_type="np",
                )
        painted = convert_finite_image(output)
        if any(output.nsfw_content_detected or ()):
            raise ModelError(
                "the diffusion model's safety checker blanked the picture; "
                "try another seed or another fill"
            )
        return painted


def paint(job: PaintJob) -> Pixels:
    """Paint with the models that the ``ANYRATIO_DIFFUSION_*`` variables name."""
    return DiffusionPainter.from_environment()(job)


@cache
def _load_pipeline(
    model: str, controlnet: str, adapter: str, adapter_weights: str, device: str, dtype: str
) -> Any:
    for source in (model, controlnet, adapter):
        validate_model_source(source)

    with translate_model_errors("cannot import the diffusion libraries"):
        from diffusers import ControlNetModel, StableDiffusionControlNetInpaintPipeline

        device, precision = select_device_and_dtype(device, dtype)

    with translate_model_errors(f"cannot load the ControlNet {controlnet}"):
        control = ControlNetModel.from_pretrained(controlnet, dtype=precision)
    with translate_model_errors(f"cannot load the diffusion model {model}"):
        pipeline = StableDiffusionControlNetInpaintPipeline.from_pretrained(
            model, controlnet=control, dtype=precision
        )
    with translate_model_errors(f"cannot load the IP-Adapter {adapter_weights} from {adapter}"):
        weights = PurePosixPath(adapter_weights)
        subfolder = "/".join(weights.parts[:-1])
        pipeline.load_ip_adapter(adapter, subfolder=subfolder, weight_name=weights.name)
    pipeline.set_ip_adapter_scale(REFERENCE_SCALE)
    pipeline.set_progress_bar_config(disable=True)
    with translate_model_errors(f"cannot move the diffusion model to the device {device!r}"):
        return pipeline.to(device)


def _working_copy(job: PaintJob) -> tuple[FloatArray, FloatArray]:
    """At the working size: the real pixels as RGBA in 0..1, and each one's hole share."""
    scale = LONG_SIDE / max(job.hole.shape)
    height, width = (max(SHORTEST_SIDE, round(n * scale / CELL) * CELL) for n in job.hole.shape)

    picture = Image.fromarray(job.canvas).convert("RGBA")
    hole = Image.fromarray(job.hole)
    # Pillow weighs colour by alpha as it resizes, so nothing bleeds out of a transparent hole.
    picture.paste((0, 0, 0, 0), mask=hole)
    real = picture.resize((width, height), Image.Resampling.HAMMING)
    # In floats and by the same filter: a one-pixel scar marks every working pixel it touches.
    hole_share = hole.convert("F").resize((width, height), Image.Resampling.HAMMING)
    return np.asarray(real, np.float32) / np.float32(255), np.asarray(hole_share)


def _whole_cells(hole: Mask) -> Mask:
    """Grow to whole latent cells: the pipeline reads one pixel a cell, and would miss a scar."""
    height, width = hole.shape
    cells = np.asarray(hole.reshape(height // CELL, CELL, width // CELL, CELL).any(axis=(1, 3)))
    return cells.repeat(CELL, axis=0).repeat(CELL, axis=1)


def _beside(hole: Mask) -> Mask:
    grown = Image.fromarray(hole).filter(ImageFilter.MaxFilter(2 * JOIN_WIDTH + 1))
    return np.asarray(grown, np.bool_) & ~hole


def _spread(values: FloatArray, known: Mask) -> FloatArray:
    """Continue (H, W, C) values smoothly from where they are known; zeros if that is nowhere.

    Push-pull interpolation: each gap takes its values from a half-size copy, filled likewise.
    """
    if not known.any():
        return np.zeros_like(values)
    if known.all():
        return values
    height, width = known.shape
    half = ((width + 1) // 2, (height + 1) // 2)
    weights = known[..., None].astype(np.float32)
    coverage = _resize(weights, half)
    sums = _resize(values * weights, half)
    means = np.divide(sums, coverage, out=np.zeros_like(sums), where=coverage > 0)
    coarse = _spread(means, coverage[..., 0] > 0)
    return np.where(known[..., None], values, _resize(coarse, (width, height)))


def _resize(values: FloatArray, size: tuple[int, int]) -> FloatArray:
    return np.dstack([resize_map(channel, size) for channel in np.moveaxis(values, -1, 0)])


def _composite(job: PaintJob, rgb: FloatArray, alpha: FloatArray) -> None:
    """Scale the painting up and write it into the canvas's hole."""
    height, width = job.hole.shape

    def enlarged(values: FloatArray) -> Pixels:
        small = Image.fromarray(np.rint(values.clip(0, 1) * 255).astype(np.uint8))
        return np.asarray(resize_image(small, (width, height)))

    np.copyto(job.canvas[..., :3], enlarged(rgb), where=job.hole[..., None])
    if job.canvas.shape[2] == 4:
        # The networks know no alpha: margins continue the photo's edge, and scars keep theirs.
        x0, y0, x1, y1 = job.inner
        margins = job.hole.copy()
        margins[y0:y1, x0:x1] = False
        np.copyto(job.canvas[..., 3], enlarged(alpha[..., 0]), where=margins)
