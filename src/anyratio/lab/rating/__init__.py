"""Blinded rating sheets and their tally, for repeating the two papers' human studies."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from anyratio.lab.rating.scores import tally
    from anyratio.lab.rating.sheet import write_sheet

__all__ = ["tally", "write_sheet"]

_MODULES = {"tally": "scores", "write_sheet": "sheet"}


def __getattr__(name: str) -> Any:
    # The command line imports `commands` on every start, and should not pay for the rest then.
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
