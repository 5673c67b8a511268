"""The built-in painter: multi-scale PatchMatch on a proxy, rendered from full-size pixels."""

from anyratio.render.patchmatch.painter import paint

__all__ = ["paint"]
