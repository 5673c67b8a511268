"""What every cropper has in common: its input, its backbone and the questions it answers."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import timm
import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, interpolate, max_pool2d, pad

from anyratio.core.errors import ModelError, UsageError
from anyratio.lab.cropper.recipe import Recipe
from anyratio.lab.perception.network import normalize_pixels

_CLEAR_LEAD = 0.05  # how much nearer its edges must be, as a share of the picture, to score 1 more
_EDGE = 0.35  # the least step in normalised brightness
_DEPTH_SIDE = 224


class Batch(NamedTuple):
    layers: Tensor  # (N, side, side, 4) bytes, from cropper_input
    ratio: Tensor  # (N,) width over height
    label: Tensor  # (N, 4) in shares of the picture, like all boxes
    pairs: Tensor  # (N, P, 2, 4) crops that people compared
    votes: Tensor  # (N, P, 2) theirs; zeros where a photo has fewer pairs


class CropNetwork(nn.Module):
    padded = False  # whether the picture is centred on the square input, or stretched over it

    def prepare(self, batches: Iterable[Batch], *, fresh: bool) -> None:
        """Take statistics from the data before training. ``fresh`` is False when fine-tuning."""

    def forward(self, layers: Tensor, ratio: Tensor) -> tuple[Tensor, Tensor]:
        """Each picture's best box, and a state for ``score``."""
        raise NotImplementedError

    def score(self, state: Tensor, ratio: Tensor, boxes: Tensor) -> Tensor:
        """Rate (N, K, 4) boxes. Unless overridden, by their nearness to a box of the state."""
        gaps = boxes[:, :, None] - state[:, None]
        return -(gaps * gaps).mean(-1).amin(-1).sqrt() / _CLEAR_LEAD

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """The terms of the loss, already weighted."""
        raise NotImplementedError


class Planes(nn.Module):
    """Bytes to a backbone's channels: normalised colour, the subject, and edges or depth."""

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        self.recipe, self.channels = recipe, 4 + (recipe.extra != "none")
        if recipe.extra == "depth":
            from transformers import AutoModelForDepthEstimation

            try:
                self.depth = AutoModelForDepthEstimation.from_pretrained(recipe.depth_model)
            except (OSError, ValueError) as error:
                raise ModelError(f"cannot load {recipe.depth_model}: {error}") from error
            self.depth.requires_grad_(False)

    def forward(self, layers: Tensor) -> Tensor:
        colour, subject = normalize_pixels(layers[..., :3]), layers[:, None, :, :, 3].float() / 255
        planes = [
            colour if self.recipe.image else torch.zeros_like(colour),
            subject if self.recipe.subject else torch.zeros_like(subject),
        ]
        if self.recipe.extra != "none":
            planes.append(edges(colour) if self.recipe.extra == "edges" else self._depth(colour))
        return torch.cat(planes, 1)

    def _depth(self, colour: Tensor) -> Tensor:
        depth = self.depth.eval()(resized(colour, _DEPTH_SIDE)).predicted_depth[:, None]
        depth = depth - depth.amin((2, 3), keepdim=True)
        return resized(depth / (depth.amax((2, 3), keepdim=True) + 1e-6), self.recipe.side)


def edges(colour: Tensor) -> Tensor:
    """Canny's thin edges without his hysteresis: 1 where a strong gradient peaks across itself."""
    smooth, slope = colour.new_tensor([[1, 4, 6, 4, 1], [-1, -2, 0, 2, 1]])
    kernel = smooth[:, None] * slope / 48
    grey = pad(colour.mean(1, keepdim=True), (2, 2, 2, 2), "replicate")
    across, down = conv2d(grey, torch.stack([kernel, kernel.T])[:, None]).abs().split(1, 1)
    strength = across + down
    highest = torch.where(
        across > down,
        max_pool2d(strength, (1, 3), 1, (0, 1)),
        max_pool2d(strength, (3, 1), 1, (1, 0)),
    )
    return ((strength >= highest) & (strength > _EDGE)).float()


def resized(maps: Tensor, side: int) -> Tensor:
    return interpolate(maps, (side, side), mode="bilinear")


class Backbone(nn.Module):
    """Any timm model, giving its last ``count`` feature maps, finest first.

    A frozen one cannot learn to read new channels, so there they join its maps instead.
    """

    def __init__(self, recipe: Recipe, channels: int, count: int, *, pretrained: bool) -> None:
        super().__init__()
        self.frozen, self.count = recipe.frozen, count
        self.read = 3 if self.frozen == "backbone" else channels
        try:
            known = timm.get_pretrained_cfg(recipe.backbone)
            options: dict[str, Any] = {"features_only": True, "in_chans": self.read}
            if known and known.fixed_input_size:
                options["img_size"] = recipe.side
            self.body = timm.create_model(recipe.backbone, pretrained, **options)
        except RuntimeError as error:
            raise UsageError(f"timm cannot make the backbone {recipe.backbone}: {error}") from error
        except OSError as error:
            raise ModelError(f"cannot download {recipe.backbone}: {error}") from error
        own = self.body.feature_info.channels()[-count:]
        self.channels: list[int] = [width + channels - self.read for width in own]
        self.channels_last = getattr(self.body, "output_fmt", None) == "NHWC"
        for module in self.body.modules():
            depthwise = isinstance(module, nn.Conv2d) and module.groups > 1
            if self.frozen == "backbone" or (self.frozen == "depthwise" and depthwise):
                module.requires_grad_(False)
        self.in_bfloat16 = False  # the trainer's choice

    def train(self, mode: bool = True) -> "Backbone":
        super().train(mode)
        self.body.train(mode and self.frozen != "backbone")
        return self

    def forward(self, planes: Tensor) -> list[Tensor]:
        with torch.autocast(planes.device.type, torch.bfloat16, self.in_bfloat16):
            maps = self.body(planes[:, : self.read].contiguous(memory_format=torch.channels_last))
        maps = [m.permute(0, 3, 1, 2) if self.channels_last else m for m in maps[-self.count :]]
        if self.read == planes.shape[1]:
            return [m.float() for m in maps]
        unread = planes[:, self.read :]
        return [torch.cat([m.float(), resized(unread, int(m.shape[-1]))], 1) for m in maps]
