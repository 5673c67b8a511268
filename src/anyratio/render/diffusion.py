"""PruneRepaint's painter: Stable Diffusion 1.5 with ControlNet-inpaint and IP-Adapter Plus."""

import os
import threading
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any, ClassVar, Self

import numpy as np
from PIL import Image, ImageOps

from anyratio.core.errors import ModelError, UsageError
from anyratio.core.fills import DIFFUSION_PREFIX
from anyratio.core.protocols import PaintJob
from anyratio.imageops.arrays import FloatArray, Mask, Pixels
from anyratio.imageops.filters import interpolate_push_pull
from anyratio.imageops.morphology import dilate_mask
from anyratio.imageops.resize import resize_image
from anyratio.render.pretrained import (
    convert_finite_image,
    select_device_and_dtype,
    translate_model_errors,
    validate_model_source,
)

WORKING_LONG_SIDE = 512  # Stable Diffusion 1.5's training resolution
MIN_WORKING_SIDE = 64  # one cell at the UNet's coarsest level
LATENT_CELL_SIZE = 8  # pixels per side
BOUNDARY_WIDTH = 2  # working pixels around the hole in which the color shift is measured

# The published settings.
PROMPT = "best quality, high quality"
NEGATIVE_PROMPT = "monochrome, lowres, bad anatomy, worst quality, low quality"
GUIDANCE_SCALE = 7.5
CONTROL_SCALE = 0.5
REFERENCE_SCALE = 1.0

DTYPES = ("auto", "float16", "bfloat16", "float32")

# A pipeline keeps its scheduler's state between steps, so it is not thread-safe.
_PIPELINE_LOCK = threading.Lock()


@dataclass(frozen=True, kw_only=True)
class DiffusionPainter:
    """A painter that generates content. Its models load on first use, once per process.

    Attributes:
        model: Stable Diffusion 1.5, as a Hugging Face id or a local directory.
        controlnet: The inpainting ControlNet, likewise.
        adapter: The IP-Adapter repository, likewise.
        adapter_weights: The path of the checkpoint inside ``adapter``.
        device: A torch device, or "auto".
        dtype: One of ``DTYPES``.
        steps: The number of denoising steps, >= 1.

    Raises:
        UsageError: If ``steps`` or ``dtype`` is invalid.
    """

    generative: ClassVar[bool] = True

    model: str | Path = "stable-diffusion-v1-5/stable-diffusion-v1-5"
    controlnet: str | Path = "lllyasviel/control_v11p_sd15_inpaint"
    adapter: str | Path = "h94/IP-Adapter"
    adapter_weights: str = "models/ip-adapter-plus_sd15.bin"
    device: str = "auto"
    dtype: str = "auto"
    steps: int = 50

    def __post_init__(self) -> None:
        if not isinstance(self.steps, int) or self.steps < 1:
            raise UsageError(f"diffusion steps must be an integer >= 1, got {self.steps!r}")
        if self.dtype not in DTYPES:
            raise UsageError(f"diffusion dtype must be one of {DTYPES}, got {self.dtype!r}")

    @classmethod
    def from_environment(cls) -> Self:
        """Read each field from its variable: ``steps`` from ``ANYRATIO_DIFFUSION_STEPS``."""
        settings: dict[str, Any] = {}
        for field in fields(cls):
            if value := os.environ.get(DIFFUSION_PREFIX + field.name.upper()):
                is_integer = field.type is int and value.isdecimal()
                settings[field.name] = int(value) if is_integer else value
        return cls(**settings)

    def __call__(self, job: PaintJob) -> Pixels:
        """Paint ``job.hole`` in place.

        Returns:
            ``job.canvas``, of shape (H, W, 3 or 4), unchanged outside the hole.

        Raises:
            ModelError: If a model cannot load or run, or the safety checker rejects the output.
        """
        if not job.hole.any():
            return job.canvas
        known_rgba, hole_coverage = _resize_to_working_size(job)
        hole = hole_coverage > 0
        rgb, alpha = known_rgba[..., :3], known_rgba[..., 3:]
        visible = alpha[..., 0] > 0
        # The encoder's receptive field includes the hole, so black there would darken the boundary.
        initial = interpolate_push_pull(rgb, visible, antialias=True)
        painted = self._generate_image(initial, hole, job.reference, job.seed)

        # The autoencoder shifts colors: measure that at the boundary and cancel it in the hole.
        boundary = _compute_outer_boundary(hole_coverage > 0.5) & visible
        painted += interpolate_push_pull(rgb - painted, boundary, antialias=True)
        alpha = interpolate_push_pull(alpha, _compute_outer_boundary(hole), antialias=True)
        _composite_hole(job, painted, alpha)
        return job.canvas

    def _generate_image(
        self, initial: FloatArray, hole: Mask, reference: Pixels, seed: int
    ) -> FloatArray:
        """Run the pipeline on an (H, W, 3) image in 0..1, at the working size."""
        with _PIPELINE_LOCK:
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
                    image=initial[None],
                    mask_image=Image.fromarray(_expand_to_latent_cells(hole)),
                    # ControlNet-inpaint reads -1 as "missing", a value no PIL image can hold.
                    control_image=np.where(hole[..., None], np.float32(-1), initial)[None],
                    ip_adapter_image=_pad_to_square(reference),
                    height=hole.shape[0],
                    width=hole.shape[1],
                    num_inference_steps=self.steps,
                    guidance_scale=GUIDANCE_SCALE,
                    controlnet_conditioning_scale=CONTROL_SCALE,
                    # A CPU generator gives the same noise on every device.
                    generator=torch.Generator("cpu").manual_seed(seed),
                    output_type="np",
                )
        painted = convert_finite_image(output)
        if any(output.nsfw_content_detected or ()):
            raise ModelError(
                "the diffusion model's safety checker rejected the image; "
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

        device, torch_dtype = select_device_and_dtype(device, dtype)

    with translate_model_errors(f"cannot load the ControlNet {controlnet}"):
        control = ControlNetModel.from_pretrained(controlnet, dtype=torch_dtype)
    with translate_model_errors(f"cannot load the diffusion model {model}"):
        pipeline = StableDiffusionControlNetInpaintPipeline.from_pretrained(
            model, controlnet=control, dtype=torch_dtype
        )
    with translate_model_errors(f"cannot load the IP-Adapter {adapter_weights} from {adapter}"):
        weights = PurePosixPath(adapter_weights)
        subfolder = "/".join(weights.parts[:-1])
        pipeline.load_ip_adapter(adapter, subfolder=subfolder, weight_name=weights.name)
    pipeline.feature_extractor = _disable_center_crop(pipeline.feature_extractor)
    pipeline.set_ip_adapter_scale(REFERENCE_SCALE)
    pipeline.set_progress_bar_config(disable=True)
    with translate_model_errors(f"cannot move the diffusion model to the device {device!r}"):
        return pipeline.to(device)


def _disable_center_crop(processor: Any) -> Any:
    """Return a CLIP processor that resizes the entire image to its square input.

    The default center crop would hide the generated margins from the safety checker.
    """
    config = processor.to_dict()
    return type(processor).from_dict(
        config | {"size": config["crop_size"], "do_center_crop": False}
    )


def _pad_to_square(rgb: Pixels) -> Image.Image:
    """Pad with the mean color, so that CLIP's square input holds the entire image, undistorted."""
    side = max(rgb.shape[:2])
    color = tuple(round(mean) for mean in rgb.mean(axis=(0, 1)))
    return ImageOps.pad(Image.fromarray(rgb), (side, side), color=color)


def _resize_to_working_size(job: PaintJob) -> tuple[FloatArray, FloatArray]:
    """Return the known pixels as RGBA in 0..1, and the fraction of each pixel that is hole."""
    scale = WORKING_LONG_SIDE / max(job.hole.shape)
    height, width = (
        max(MIN_WORKING_SIDE, round(length * scale / LATENT_CELL_SIZE) * LATENT_CELL_SIZE)
        for length in job.hole.shape
    )
    image = Image.fromarray(job.canvas).convert("RGBA")
    hole = Image.fromarray(job.hole)
    # Pillow premultiplies alpha when it resizes, so a transparent hole contributes no color.
    image.paste((0, 0, 0, 0), mask=hole)
    known_rgba = image.resize((width, height), Image.Resampling.HAMMING)
    # In floats and with the same filter, so that a one-pixel hole marks every pixel it affects.
    hole_coverage = hole.convert("F").resize((width, height), Image.Resampling.HAMMING)
    return np.asarray(known_rgba, np.float32) / np.float32(255), np.asarray(hole_coverage)


def _expand_to_latent_cells(hole: Mask) -> Mask:
    """Mark entire latent cells: the pipeline samples one pixel of each, and misses thin holes."""
    size = LATENT_CELL_SIZE
    cells = np.asarray(hole.reshape(len(hole) // size, size, -1, size).any(axis=(1, 3)))
    return cells.repeat(size, axis=0).repeat(size, axis=1)


def _compute_outer_boundary(hole: Mask) -> Mask:
    return dilate_mask(hole, BOUNDARY_WIDTH) & ~hole


def _composite_hole(job: PaintJob, rgb: FloatArray, alpha: FloatArray) -> None:
    """Resize the generated image to the canvas, and write it into the hole."""
    height, width = job.hole.shape

    def resize_to_canvas(values: FloatArray) -> Pixels:
        image = Image.fromarray(np.rint(values.clip(0, 1) * 255).astype(np.uint8))
        return np.asarray(resize_image(image, (width, height)))

    np.copyto(job.canvas[..., :3], resize_to_canvas(rgb), where=job.hole[..., None])
    if job.canvas.shape[2] == 4:
        # The networks have no alpha: margins extend the photo's, and interior holes keep theirs.
        x0, y0, x1, y1 = job.inner
        margins = job.hole.copy()
        margins[y0:y1, x0:x1] = False
        np.copyto(job.canvas[..., 3], resize_to_canvas(alpha[..., 0]), where=margins)
