"""Fit any photo to any shape without cutting or bending what matters."""

from typing import TYPE_CHECKING, Any

from anyratio.api import alternatives, analyse, apply_plan, fit, make_plan
from anyratio.config.targets import load_targets
from anyratio.core.errors import (
    AnyratioError,
    LimitError,
    ModelError,
    OutputError,
    PhotoError,
    UsageError,
)
from anyratio.core.geometry import Box
from anyratio.core.plan import Plan
from anyratio.core.protocols import (
    Composition,
    CropProposer,
    Findings,
    Painter,
    PaintJob,
    SubjectFinder,
)
from anyratio.core.scene import Scene
from anyratio.core.target import Target
from anyratio.markup import make_picture_html
from anyratio.perception.crop_scorer import OnnxCropper
from anyratio.perception.finder import OnnxFinder
from anyratio.result import Result

if TYPE_CHECKING:
    from anyratio.video.api import VideoPlan, apply_video_plan, fit_video, make_video_plan

__all__ = [
    "AnyratioError",
    "Box",
    "Composition",
    "CropProposer",
    "Findings",
    "LimitError",
    "ModelError",
    "OnnxCropper",
    "OnnxFinder",
    "OutputError",
    "PaintJob",
    "Painter",
    "PhotoError",
    "Plan",
    "Result",
    "Scene",
    "SubjectFinder",
    "Target",
    "UsageError",
    "VideoPlan",
    "alternatives",
    "analyse",
    "apply_plan",
    "apply_video_plan",
    "fit",
    "fit_video",
    "load_targets",
    "make_picture_html",
    "make_plan",
    "make_video_plan",
]


def __getattr__(name: str) -> Any:
    """Import the video names on first use, which keeps them out of the start-up time."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from anyratio.video import api

    return getattr(api, name)
