"""Rankers, which run the whole backbone on every candidate crop: GenCrop-R and VFN."""

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, grid_sample

from anyratio.lab.cropper import boxes as geometry
from anyratio.lab.cropper.network import Backbone, Batch, CropNetwork, Planes
from anyratio.lab.cropper.recipe import Recipe

_SMALLEST_SIDE = 0.4  # of a random crop
_TOO_ALIKE, _DRAWS = 0.8, 8  # a random crop with this IoU to the label is no bad example


def cut_out(planes: Tensor, boxes: Tensor) -> Tensor:
    """Each of (N, K, 4) boxes, stretched to the planes' own size: (N * K, C, side, side)."""
    count, channels, side = map(int, planes.shape[:3])
    steps = (torch.arange(side, device=planes.device) + 0.5) / side
    x0, y0, x1, y1 = (2 * boxes - 1).split(1, -1)
    xs, ys = (x0 + (x1 - x0) * steps)[:, :, None], (y0 + (y1 - y0) * steps)[..., None]
    grid = torch.stack([xs + 0 * ys, ys + 0 * xs], -1).flatten(1, 2)
    crops = grid_sample(planes, grid, padding_mode="border", align_corners=False)
    return crops.reshape(count, channels, -1, side, side).transpose(1, 2).flatten(0, 1)


def _random_boxes(like: Tensor, count: int) -> Tensor:
    size, position = torch.rand(2, len(like), count, 2).to(like)
    return geometry.placed(_SMALLEST_SIDE + (1 - _SMALLEST_SIDE) * size, position)


class Ranker(CropNetwork):
    """GenCrop-R: is this crop the photographer's, or a random one?"""

    def __init__(self, recipe: Recipe, *, pretrained: bool) -> None:
        super().__init__()
        self.planes = Planes(recipe)
        self.backbone = Backbone(recipe, self.planes.channels, 1, pretrained=pretrained)
        self.verdict = nn.Linear(self.backbone.channels[0], 1)

    def forward(self, layers: Tensor, ratio: Tensor) -> tuple[Tensor, Tensor]:
        planes = self.planes(layers)
        grid, allowed = geometry.gaicd_grid(ratio)
        # Tied to an input, or export would store the place of every pixel of every candidate.
        scores = self.score(planes, ratio, grid + 0 * ratio[:, None, None])
        return grid[(scores + 1e3 * allowed).argmax(1)], planes

    def score(self, state: Tensor, ratio: Tensor, boxes: Tensor) -> Tensor:
        features = self.backbone(cut_out(state, boxes))[0].mean((2, 3))
        return self.verdict(features).reshape(int(state.shape[0]), -1)

    def _label_and(self, batch: Batch, rival: Tensor) -> Tensor:
        boxes = torch.stack([batch.label, rival], 1)
        return self.score(self.planes(batch.layers), batch.ratio, boxes)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        drawn = _random_boxes(batch.label, _DRAWS)
        first = (geometry.iou(drawn, batch.label[:, None]) < _TOO_ALIKE).float().argmax(1)
        scores = self._label_and(batch, drawn[torch.arange(len(drawn)), first])
        truth = scores.new_tensor([1, 0]).expand_as(scores)
        return {"real": binary_cross_entropy_with_logits(scores, truth)}


class ViewFinder(Ranker):
    """In the style of VFN (Chen et al., ACM MM 2017): a good photo beats any part of itself."""

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        part = geometry.onto(_random_boxes(batch.label, 1)[:, 0], batch.label)
        whole, cropped = self._label_and(batch, part).unbind(1)
        return {"rank": (1 + cropped - whole).relu().mean()}
