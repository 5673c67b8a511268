"""The settings of a cropper's training run."""

from dataclasses import dataclass
from typing import Any, Literal

ModelName = Literal["composer", "gencrop", "gencrop-c", "unet", "gencrop-r", "vfn"]
ExtraChannel = Literal["none", "edges", "depth"]
Frozen = Literal["none", "depthwise", "backbone"]


@dataclass(frozen=True)
class Recipe:
    """The defaults are GenCrop's, as published; ``recipe_for`` gives each model's own."""

    model: ModelName = "gencrop"
    backbone: str = "resnet50.a1_in1k"
    pretrained: bool = True
    frozen: Frozen = "none"
    side: int = 256
    # What the network sees.
    image: bool = True
    subject: bool = True
    extra: ExtraChannel = "none"
    depth_model: str = "depth-anything/Depth-Anything-V2-Small-hf"
    boundary_loss: bool = True
    # Which canvases it learns from, and how they are shown.
    without_filters: tuple[str, ...] = ()
    classes: tuple[str, ...] = ()
    photos: int | None = None
    margins: tuple[float, float] = (1, 1)  # the share shown of each view's margins, across and down
    augment: float = 1.0  # 1 is the paper's strength
    hold_out: int = 5  # of labelled photos, every Nth is not trained on; 0 trains on all
    epochs: int = 50
    batch: int = 32
    learning_rate: float = 1e-4
    weight_decay: float = 0.01
    seed: int = 0


_COMPOSER = {
    "backbone": "mobilenetv3_large_100.ra_in1k",
    "frozen": "backbone",
    "side": 224,
    "augment": 0.3,
    "epochs": 16,
    "batch": 16,
    "learning_rate": 3e-3,
    "weight_decay": 0.1,
}
_SHORT = {"side": 224, "epochs": 10}
_OWN: dict[str, dict[str, Any]] = {
    "composer": _COMPOSER,
    "unet": _SHORT,
    "gencrop-r": _SHORT,
    "vfn": _SHORT,
}


def recipe_for(model: ModelName, **chosen: Any) -> Recipe:
    """A model's own defaults, under whichever settings are not None."""
    given = {name: value for name, value in chosen.items() if value is not None}
    return Recipe(model, **_OWN.get(model, {}) | given)
