"""Rankers, which run the whole backbone on every candidate crop: GenCrop-R and VFN."""

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, grid_sample

from anyratio.lab.cropper import boxes as geometry
from anyratio.lab.cropper.config import TrainingConfig
from anyratio.lab.cropper.network import Backbone, Batch, CropNetwork, InputEncoder

_MIN_RANDOM_CROP_SIDE = 0.4  # fraction of the image
_MAX_NEGATIVE_IOU, _NEGATIVE_DRAW_COUNT = 0.8, 8


def crop_and_resize(planes: Tensor, boxes: Tensor) -> Tensor:
    """Resize (N, K, 4) boxes of (N, C, S, S) planes to (N * K, C, S, S)."""
    count, channels, side = map(int, planes.shape[:3])
    steps = (torch.arange(side, device=planes.device) + 0.5) / side
    x0, y0, x1, y1 = (2 * boxes - 1).split(1, -1)
    xs, ys = (x0 + (x1 - x0) * steps)[:, :, None], (y0 + (y1 - y0) * steps)[..., None]
    grid = torch.stack([xs + 0 * ys, ys + 0 * xs], -1).flatten(1, 2)
    crops = grid_sample(planes, grid, padding_mode="border", align_corners=False)
    return crops.reshape(count, channels, -1, side, side).transpose(1, 2).flatten(0, 1)


def _sample_boxes(like: Tensor, count: int) -> Tensor:
    size, position = torch.rand(2, len(like), count, 2).to(like)
    return geometry.position_boxes(
        _MIN_RANDOM_CROP_SIDE + (1 - _MIN_RANDOM_CROP_SIDE) * size, position
    )


class Ranker(CropNetwork):
    """GenCrop-R: a binary classifier of labeled crops against random ones."""

    def __init__(self, config: TrainingConfig, *, pretrained: bool) -> None:
        super().__init__()
        self.planes = InputEncoder(config)
        self.backbone = Backbone(config, self.planes.channels, 1, pretrained=pretrained)
        self.verdict = nn.Linear(self.backbone.channels[0], 1)

    def forward(self, layers: Tensor, ratio: Tensor) -> tuple[Tensor, Tensor]:
        planes = self.planes(layers)
        grid, allowed = geometry.make_gaicd_grid(ratio)
        # Depend on an input, or export would store every candidate's sampling grid as a constant.
        scores = self.score(planes, ratio, grid + 0 * ratio[:, None, None])
        return grid[(scores + 1e3 * allowed).argmax(1)], planes

    def score(self, state: Tensor, ratio: Tensor, boxes: Tensor) -> Tensor:
        features = self.backbone(crop_and_resize(state, boxes))[0].mean((2, 3))
        return self.verdict(features).reshape(int(state.shape[0]), -1)

    def _score_label_and_negative(self, batch: Batch, negative: Tensor) -> Tensor:
        boxes = torch.stack([batch.label, negative], 1)
        return self.score(self.planes(batch.layers), batch.ratio, boxes)

    def compute_losses(self, batch: Batch) -> dict[str, Tensor]:
        candidates = _sample_boxes(batch.label, _NEGATIVE_DRAW_COUNT)
        first_valid = (
            (geometry.compute_elementwise_iou(candidates, batch.label[:, None]) < _MAX_NEGATIVE_IOU)
            .float()
            .argmax(1)
        )
        scores = self._score_label_and_negative(
            batch, candidates[torch.arange(len(candidates)), first_valid]
        )
        targets = scores.new_tensor([1, 0]).expand_as(scores)
        return {"real": binary_cross_entropy_with_logits(scores, targets)}


class ViewFinder(Ranker):
    """After VFN (Chen et al., ACM MM 2017): a photo should outrank any crop of itself."""

    def compute_losses(self, batch: Batch) -> dict[str, Tensor]:
        negative = geometry.convert_from_window(_sample_boxes(batch.label, 1)[:, 0], batch.label)
        label_score, negative_score = self._score_label_and_negative(batch, negative).unbind(1)
        return {"rank": (1 + negative_score - label_score).relu().mean()}
