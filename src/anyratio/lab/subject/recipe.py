"""The settings of a training run."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Recipe:
    """The defaults made the shipped weights."""

    backbone: str = "efficientnet_b0.ra_in1k"
    teacher: str = "facebook/dinov2-small"
    steps: int = 10000
    batch: int = 16
    side: int = 256
    learning_rate: float = 1.5e-3
    seed: int = 0
