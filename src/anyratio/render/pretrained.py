"""Loading and running Hugging Face models, with errors that name the cause."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from anyratio.core.errors import ModelError, make_missing_extra_error
from anyratio.imageops.arrays import FloatArray


@contextmanager
def translate_model_errors(what_failed: str, extra: str = "diffusion") -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise make_missing_extra_error(
            f"this needs the {extra} extra ({str(error).strip()})", extra
        ) from error
    except Exception as error:  # torch, diffusers and the hub client share no base class
        # Only CUDA has a class for exhausted memory; MPS and the CPU raise RuntimeError.
        signs = ("out of memory", "allocate memory", "not enough memory")
        if isinstance(error, MemoryError) or any(sign in str(error) for sign in signs):
            raise ModelError(
                f"{what_failed}: out of memory; use fewer workers, or another device ({error!r})"
            ) from error
        raise ModelError(f"{what_failed}: {error}") from error


def validate_model_source(source: str) -> None:
    """The libraries would take a mistyped folder for an id and blame the network."""
    if (Path(source).is_absolute() or source.startswith(".")) and not Path(source).is_dir():
        raise ModelError(f"cannot load a model: there is no folder {source}")


def select_device_and_dtype(device: str, dtype: str = "auto") -> tuple[str, Any]:
    """Settle either one that is "auto"."""
    import torch

    if device == "auto":
        has_mps = torch.backends.mps.is_available()
        device = "cuda" if torch.cuda.is_available() else "mps" if has_mps else "cpu"
    if dtype == "auto":
        dtype = "float16" if device.startswith("cuda") else "float32"
    return device, getattr(torch, dtype)


def convert_finite_image(output: Any) -> FloatArray:
    """A pipeline's picture. Ask it for floats: 8-bit output would turn NaN into black."""
    picture: FloatArray = output.images[0]
    if not np.isfinite(picture).all():
        raise ModelError(
            "the diffusion model returned NaN: its weights are damaged, or they overflow in "
            "half precision (try ANYRATIO_DIFFUSION_DTYPE=float32)"
        )
    return picture
