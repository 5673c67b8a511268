"""GenCrop and GenCrop-C (Hong et al., "Learning Subject-Aware Cropping by Outpainting
Professional Photos", AAAI 2024). Inside, boxes are shares of the padded square.
"""

import math
from collections.abc import Iterable
from itertools import islice, product

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, l1_loss
from torchvision.ops import roi_align

from anyratio.lab.cropper import boxes as geometry
from anyratio.lab.cropper.network import Backbone, Batch, CropNetwork, Planes, resized
from anyratio.lab.cropper.recipe import Recipe

CELLS, _WIDTH, _BINS = 16, 32, 5
_HEADS, _FEED_FORWARD = 8, 2048
_ANCHOR_WEIGHT, _BOUNDARY_WEIGHT = 0.1, 10
_CLEARANCE, _FLUSH = 0.025, 0.01
_SUBJECT_JITTER = 0.1
_AREAS, _SHAPES = (0.25, 0.5, 0.75), (9 / 16, 3 / 4, 1, 4 / 3, 16 / 9)  # GenCrop-C's sweep


def rod_align(features: Tensor, boxes: Tensor) -> Tensor:
    """What each of (N, K, 4) boxes discards: the whole map in 5x5 bins, its inside zeroed."""
    lattice = torch.linspace(0, CELLS - 1.001, _BINS + 1, device=features.device)
    weights = (1 - (lattice[:, None] - torch.arange(CELLS, device=features.device)).abs()).relu()
    samples = weights @ features @ weights.T
    x0, y0, x1, y1 = (CELLS * boxes).split(1, -1)
    across, down = (lattice >= x0) & (lattice <= x1), (lattice >= y0) & (lattice <= y1)
    outside = 1 - down[..., None].float() * across[..., None, :].float()
    return avg_pool2d((samples[:, None] * outside[:, :, None]).flatten(0, 1), 2, 1)


def boundary_loss(box: Tensor, subject: Tensor, label: Tensor, frame: Tensor) -> Tensor:
    """Punish an edge for grazing the subject's, unless the label or the picture ends there too."""
    free = ((subject - label).abs() > _FLUSH) & ((subject - frame).abs() > _FLUSH)
    return (free * (_CLEARANCE - (box - subject).abs()).relu()).mean()


def _positions() -> Tensor:
    rates = torch.exp(torch.arange(0, _WIDTH, 2) * -math.log(1e4) / _WIDTH)
    angles = torch.arange(CELLS**2)[:, None] * rates
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(1)


class GenCrop(CropNetwork):
    padded = True

    def __init__(self, recipe: Recipe, *, pretrained: bool) -> None:
        super().__init__()
        self.recipe, self.planes = recipe, Planes(recipe)
        self.backbone = Backbone(recipe, self.planes.channels, 3, pretrained=pretrained)
        self.project = nn.ModuleList(nn.Conv2d(width, 256, 1) for width in self.backbone.channels)
        self.narrow = nn.Sequential(nn.Conv2d(256, _WIDTH, 1), nn.ReLU())
        self.transformer = nn.ModuleList(self._layer() for _ in range(2))
        self.offsets = nn.Linear(_WIDTH, 4)
        self.weigh = nn.Sequential(
            nn.Conv2d(2 * _WIDTH, 128, _BINS),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(128, 128),
            nn.ReLU(),
            nn.Linear(128, 1),
        )
        centres = (torch.arange(CELLS) + 0.5) / CELLS
        anchors = torch.cartesian_prod(centres, centres).flip(1).repeat(1, 2)
        self.anchors = nn.Buffer(anchors, persistent=False)
        self.positions = nn.Buffer(_positions(), persistent=False)

    def _layer(self) -> nn.Module:
        return nn.TransformerEncoderLayer(_WIDTH, _HEADS, _FEED_FORWARD, batch_first=True)

    def _memory(self, label: Tensor, ratio: Tensor) -> tuple[Tensor, ...]:
        """What the transformer is told of the label."""
        return ()

    def _see(self, layers: Tensor, frame: Tensor) -> tuple[Tensor, Tensor]:
        """The fused features, and the subject's box, which is the frame if there is none."""
        planes = self.planes(layers)
        mask = planes[:, 3:4] > 0.5
        maps = self.backbone(torch.cat([planes[:, :3], mask.float(), planes[:, 4:]], 1))
        fused = [resized(project(m), CELLS) for project, m in zip(self.project, maps, strict=True)]
        return self.narrow(sum(fused)), geometry.bounds(mask[:, 0], frame)

    def _propose(self, features: Tensor, subject: Tensor, *memory: Tensor) -> tuple[Tensor, Tensor]:
        """The blended box, and every cell's proposal."""
        tokens = features.flatten(2).transpose(1, 2) + self.positions
        for layer in self.transformer:
            tokens = layer(tokens, *memory)
        proposals = self.anchors + self.offsets(tokens)

        regions = proposals.detach().clamp(0, 1)
        owner = torch.arange(len(regions)).to(regions)[:, None, None].expand(-1, CELLS**2, 1)
        kept = roi_align(features, torch.cat([owner, CELLS * regions], 2).flatten(0, 1), _BINS)
        logits = self.weigh(torch.cat([kept, rod_align(features, regions)], 1))
        apart = geometry.coverage(subject, CELLS).flatten(1) <= 0
        # Cells off the subject get no weight at all; the paper's zero logit leaves them some.
        weights = logits.reshape(-1, CELLS**2).masked_fill(apart, -1e9).softmax(1)
        return (weights[..., None] * proposals).sum(1), proposals

    def forward(self, layers: Tensor, ratio: Tensor) -> tuple[Tensor, Tensor]:
        frame = geometry.frame(ratio)
        box = geometry.inside(self._propose(*self._see(layers, frame))[0], frame).clamp(0, 1)
        return box, box[:, None]

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        frame = geometry.frame(batch.ratio)
        label = geometry.onto(batch.label, frame)
        features, subject = self._see(batch.layers, frame)
        reach = _SUBJECT_JITTER * self.recipe.augment * self.training
        jitter = reach * (2 * torch.rand_like(subject) - 1) * geometry.sides(subject).repeat(1, 2)
        memory = self._memory(batch.label, batch.ratio)
        box, proposals = self._propose(features, subject + jitter, *memory)
        losses = {
            "box": l1_loss(box, label),
            "anchors": _ANCHOR_WEIGHT * (proposals - label[:, None]).abs().mean(),
        }
        if self.recipe.boundary_loss:
            losses["boundary"] = _BOUNDARY_WEIGHT * boundary_loss(box, subject, label, frame)
        return losses


class ConditionedGenCrop(GenCrop):
    """GenCrop-C, which is told the crop's area and ratio. It takes both as hints."""

    def __init__(self, recipe: Recipe, *, pretrained: bool) -> None:
        super().__init__(recipe, pretrained=pretrained)
        self.condition = nn.Sequential(
            *(nn.Linear(3, _WIDTH), nn.ReLU(), nn.Dropout(0.5)),
            *(nn.Linear(_WIDTH, _WIDTH), nn.ReLU(), nn.Dropout(0.5)),
        )
        self.usual_area = nn.Buffer(torch.tensor(0.34))

    def prepare(self, batches: Iterable[Batch], *, fresh: bool) -> None:
        labels = torch.cat([batch.label for batch in islice(batches, 8)])
        self.usual_area.copy_(geometry.area(labels).mean())

    def _layer(self) -> nn.Module:
        return nn.TransformerDecoderLayer(_WIDTH, _HEADS, _FEED_FORWARD, batch_first=True)

    def _hint(self, area: Tensor, shape: Tensor) -> Tensor:
        return self.condition(torch.stack([area, 1 / shape, shape], -1))[:, None]

    def _memory(self, label: Tensor, ratio: Tensor) -> tuple[Tensor, ...]:
        width, height = geometry.sides(label).unbind(-1)
        return (self._hint(width * height, ratio * width / height),)

    def crops(self, layers: Tensor, ratio: Tensor, areas: Tensor, shapes: Tensor) -> Tensor:
        """A crop for each of (N, K) areas and ratios. The ratio is exact, the area near."""
        frame, count = geometry.frame(ratio), int(areas.shape[1])
        features, subject = (x.repeat_interleave(count, 0) for x in self._see(layers, frame))
        boxes = self._propose(features, subject, self._hint(areas.flatten(), shapes.flatten()))[0]
        boxes = geometry.inside(boxes.reshape(-1, count, 4), frame[:, None]).clamp(0, 1)
        return with_shape(boxes, shapes / ratio[:, None])

    def forward(self, layers: Tensor, ratio: Tensor) -> tuple[Tensor, Tensor]:
        """The box is of the usual area and the picture's own ratio; the state is a sweep."""
        usual = torch.stack([self.usual_area + 0 * ratio, ratio], -1)[:, None]
        sweep = ratio.new_tensor(list(product(_AREAS, _SHAPES))).expand(len(ratio), -1, -1)
        answers = self.crops(layers, ratio, *torch.cat([usual, sweep], 1).unbind(-1))
        return answers[:, 0], answers


def with_shape(box: Tensor, shape: Tensor) -> Tensor:
    """The nearest box in the picture whose width over height, both in shares, is ``shape``."""
    area = geometry.area(box).clamp(min=1e-4)
    size = torch.stack([area * shape, area / shape], -1).sqrt()
    size = size / size.amax(-1, keepdim=True).clamp(min=1)
    start = ((box[..., :2] + box[..., 2:] - size) / 2).relu().minimum(1 - size)
    return torch.cat([start, start + size], -1)
