"""Fit any photo to any shape without cutting or bending what matters."""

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
    "alternatives",
    "analyse",
    "apply_plan",
    "fit",
    "load_targets",
    "make_picture_html",
    "make_plan",
]
