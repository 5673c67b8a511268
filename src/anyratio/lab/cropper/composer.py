"""The shipped design: it looks at a picture once, then rates any box for a few microseconds.

A frozen backbone, cut down to its strongest directions, feeds a few small judges. Each draws
maps of the picture, and rates a box by what lies in its thirds, along its edges and outside it.
There are few labels to learn from, so nearly every choice here guards against memorising them.
"""

from collections.abc import Iterable
from itertools import islice
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from anyratio.lab.cropper import boxes as geometry
from anyratio.lab.cropper.network import Backbone, Batch, CropNetwork, Planes, resized
from anyratio.lab.cropper.recipe import Recipe

CELLS = 14
_DIRECTIONS = (8, 24, 32)  # kept of the backbone's maps, finest first
_JUDGES, _WIDTH, _MAPS, _HIDDEN = 3, 32, 4, 48
_BANDS = 7  # on each axis: outside, edge, three thirds, edge, outside
_EDGE_REACH = 0.04
_BANK = 256  # labels kept as the prior over crops, mirror images included
_CHANNEL_DROPOUT, _BACKBONE_DROPOUT = 0.4, 0.2
_RIVALS, _SHIFTS, _SLIDES = 31, 12, 8  # of each label: other crops, itself moved, its full size
_SCORE_PER_IOU, _VOTE_PER_SCORE = 10, 0.7
_LABEL_SOFTNESS, _CHOICE_SOFTNESS = 0.04, 1 / 150  # in IoU


def pooled(maps: Tensor) -> Tensor:
    """Any square map, averaged or enlarged to the judges' cells."""
    factor = max(1, int(maps.shape[-1]) // CELLS)
    maps = functional.avg_pool2d(maps, factor) if factor > 1 else maps
    return maps if int(maps.shape[-1]) == CELLS else resized(maps, CELLS)


def _cues(planes: Tensor, ratio: Tensor) -> Tensor:
    """Plain facts about each cell: its subject, detail, brightness and place."""
    grey, given = planes[:, 1:2], pooled(planes[:, 3:])
    detail = pooled(
        functional.pad((grey[..., 1:] - grey[..., :-1]).abs(), (0, 1))
        + functional.pad((grey[:, :, 1:] - grey[:, :, :-1]).abs(), (0, 0, 0, 1))
    )
    subject, grey = given[:, :1], pooled(grey)
    line, ones = torch.linspace(-1, 1, CELLS, device=grey.device), torch.ones_like(grey)
    cues = [
        2 * given,
        (subject / (subject.mean((2, 3), keepdim=True) + 0.02)).sqrt(),
        detail / (detail.mean((2, 3), keepdim=True) + 0.04),
        grey - grey.mean((2, 3), keepdim=True),
        ones * line.abs(),
        ones * line[:, None],
        ones * _log_shape(ratio)[:, None, None, None],
    ]
    return torch.cat(cues, 1)


def _log_shape(ratio: Tensor) -> Tensor:
    """Held to the range that training covers, so that a panorama is no stranger."""
    return ratio.log().clamp(-1.1, 1.1)


def _bands(low: Tensor, high: Tensor) -> Tensor:
    """For each span, the weight of each cell in each band."""
    third, reach = (high - low) / 3, _EDGE_REACH
    starts = [0 * low, low - reach, low, low + third, high - third, high - reach, high]
    ends = [low, low + reach, low + third, high - third, high, high + reach, 0 * high + 1]
    gains = low.new_tensor([4, 10, 4, 4, 4, 10, 4])[:, None]
    return geometry.spanned(torch.stack(starts, -1), torch.stack(ends, -1), CELLS) * gains


def _regions(maps: Tensor, boxes: Tensor) -> Tensor:
    """(N, C, cells, cells) maps summed over the 49 regions of (N, K, 4) boxes: (N, K, C, 49)."""
    x0, y0, x1, y1 = boxes.unbind(-1)
    count, channels = int(maps.shape[0]), int(maps.shape[1])
    rows = _bands(y0, y1).flatten(1, 2) @ maps.transpose(1, 2).flatten(2)
    cells = rows.reshape(count, -1, _BANDS * channels, CELLS) @ _bands(x0, x1).transpose(2, 3)
    return cells.reshape(count, -1, _BANDS, channels, _BANDS).transpose(2, 3).flatten(3)


def _outline(boxes: Tensor, ratio: Tensor) -> Tensor:
    """What can be said of boxes without looking at the picture."""
    margins = torch.cat([boxes[..., :2], 1 - boxes[..., 2:]], -1)
    size = geometry.sides(boxes).clamp(min=0.01)
    width, height = size.split(1, -1)
    ratio = ratio[:, None, None] + 0 * width
    shapes = [2 * _log_shape(ratio), 2 * _log_shape(ratio * width / height)]
    flush = (-25 * margins.relu()).exp()
    return torch.cat([5 * margins - 0.5, flush, 5 * size - 4, 5 * width * height - 3, *shapes], -1)


class _Judge(nn.Module):
    def __init__(self, features: int, cues: int) -> None:
        super().__init__()
        self.read = nn.Conv2d(features + cues, _WIDTH, 1)
        self.near = nn.Conv2d(_WIDTH, _WIDTH, 3, padding=1)
        self.far = nn.ModuleList(nn.Conv2d(_WIDTH, _WIDTH, 1) for _ in range(3))
        self.draw = nn.Conv2d(_WIDTH, _MAPS + 4, 1)
        self.regions = nn.Linear(_MAPS * _BANDS**2, _HIDDEN)
        self.outline = nn.Sequential(nn.Linear(13, 32), nn.SiLU(), nn.Linear(32, _HIDDEN))
        self.verdict = nn.Sequential(nn.SiLU(), nn.Linear(_HIDDEN, 2))
        with torch.no_grad():
            self.read.weight[:, features:].uniform_(-(cues**-0.5), cues**-0.5)

    def look(self, features: Tensor, cues: Tensor) -> tuple[Tensor, Tensor]:
        """The maps, and a box from where each edge seems likely."""
        if self.training:
            seen = torch.rand_like(features[:, :1, :1, :1]) > _BACKBONE_DROPOUT
            features = functional.dropout2d(features, _CHANNEL_DROPOUT) * seen
        cells = functional.silu(self.read(torch.cat([features, cues], 1)))
        context = self.near(cells)
        for far, axes in zip(self.far, ((2,), (3,), (2, 3)), strict=True):
            context = context + far(cells.mean(axes, keepdim=True))
        maps, edges = self.draw(cells + functional.silu(context)).split([_MAPS, 4], 1)
        line = torch.linspace(0, 1, CELLS, device=cells.device)
        across, down = edges[:, :2].mean(2), edges[:, 2:].mean(3)
        profiles = torch.stack([across, down], 2).flatten(1, 2)
        outward = line.new_tensor([-8, -6, 8, 6])[:, None] * line
        return maps, (4 * profiles + outward).softmax(-1) @ (1.1 * line - 0.05)

    def rate(self, regions: Tensor, outline: Tensor) -> Tensor:
        """For each box its score, and its log odds of being the label against the bank."""
        return self.verdict(self.regions(regions.flatten(2)) + self.outline(outline))


class Composer(CropNetwork):
    def __init__(self, recipe: Recipe, *, pretrained: bool) -> None:
        super().__init__()
        self.planes = Planes(recipe)
        self.backbone = None
        if recipe.image:
            count = len(_DIRECTIONS)
            self.backbone = Backbone(recipe, 3, count, pretrained=pretrained)
        widths = self.backbone.channels if self.backbone else []
        kept = [min(pair) for pair in zip(widths, _DIRECTIONS, strict=False)]
        self.narrow = nn.ModuleList(nn.Conv2d(a, b, 1) for a, b in zip(widths, kept, strict=True))
        self.narrow.requires_grad_(False)
        cues = self.planes.channels + 3
        self.judges = nn.ModuleList(_Judge(max(1, sum(kept)), cues) for _ in range(_JUDGES))
        self.bank = nn.Buffer(torch.zeros(_BANK, 4))

    @torch.no_grad()
    def prepare(self, batches: Iterable[Batch], *, fresh: bool) -> None:
        labels, cells = [], []
        for batch in batches:
            labels.append(batch.label)
            if fresh and self.backbone:
                maps = self.backbone(self.planes(batch.layers)[:, :3])
                cells.append([m.permute(0, 2, 3, 1).flatten(0, 2)[::3] for m in maps])
            if sum(map(len, labels)) >= _BANK:
                break
        known = torch.cat(labels)
        half = known[torch.arange(_BANK // 2) % len(known)]
        self.bank.copy_(torch.cat([half, geometry.mirrored(half)]))
        for narrow, parts in zip(self.narrow, zip(*cells, strict=True), strict=False):
            _fit_directions(cast(nn.Conv2d, narrow), torch.cat(parts))

    def _look(self, layers: Tensor, ratio: Tensor) -> list[tuple[Tensor, Tensor]]:
        planes = self.planes(layers)
        cues = _cues(planes, ratio)
        features = torch.zeros_like(cues[:, :1])
        if self.backbone:
            maps = zip(self.narrow, self.backbone(planes[:, :3]), strict=True)
            features = torch.cat([pooled(narrow(m)) for narrow, m in maps], 1)
        return [cast(_Judge, judge).look(features, cues) for judge in self.judges]

    def _rate(self, state: Tensor, ratio: Tensor, boxes: Tensor) -> Tensor:
        regions, outline = _regions(state, boxes).split(_MAPS, 2), _outline(boxes, ratio)
        pairs = zip(self.judges, regions, strict=True)
        return torch.stack([cast(_Judge, judge).rate(own, outline) for judge, own in pairs])

    def forward(self, layers: Tensor, ratio: Tensor) -> tuple[Tensor, Tensor]:
        maps, drawn = zip(*self._look(layers, ratio), strict=True)
        state = torch.cat(maps, 1)
        # The box is halfway between the one drawn and the one with the best expected overlap.
        bank = self.bank.expand(int(state.shape[0]), -1, -1)
        chances = self._rate(state, ratio, bank)[..., 1].mean(0).softmax(1)
        expected = chances @ geometry.iou(self.bank[:, None], self.bank)
        safest = (expected / _CHOICE_SOFTNESS).softmax(1) @ self.bank
        return (safest + torch.stack(drawn).mean(0).clamp(0, 1)) / 2, state

    def score(self, state: Tensor, ratio: Tensor, boxes: Tensor) -> Tensor:
        return self._rate(state, ratio, boxes)[..., 0].mean(0)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        maps, drawn = zip(*self._look(batch.layers, batch.ratio), strict=True)
        groups = [*self._candidates(batch.label), batch.pairs.flatten(1, 2)]
        rated = self._rate(torch.cat(maps, 1), batch.ratio, torch.cat(groups, 1))
        *ratings, voted = rated.split([group.shape[1] for group in groups], 2)
        overlaps = [geometry.iou(group, batch.label[:, None]) for group in groups[:-1]]

        # Only differences within a group of boxes count, so scores have no set level.
        errors = [r[..., 0] - _SCORE_PER_IOU * o for r, o in zip(ratings, overlaps, strict=True)]
        centred = [error - error.mean(2, keepdim=True) for error in errors]
        odds = [
            -((o / _LABEL_SOFTNESS).softmax(1) * r[..., 1].log_softmax(2)).sum(2).mean()
            for r, o in islice(zip(ratings, overlaps, strict=True), 2)
        ]
        boxes = torch.stack(drawn)
        overshoot = (boxes - boxes.clamp(0, 1)).abs().sum(-1)
        missed = 1 - geometry.iou(boxes.clamp(0, 1), batch.label)
        return {
            "overlap": torch.stack([functional.smooth_l1_loss(e, 0 * e) for e in centred]).sum(),
            "odds": 0.3 * torch.stack(odds).sum(),
            "box": 5 * (missed + 0.1 * overshoot).mean(),
            "votes": 3 * _vote_loss(voted[..., 0], batch.votes),
        }

    def _candidates(self, label: Tensor) -> list[Tensor]:
        count, size = len(label), geometry.sides(label)[:, None]
        rivals = self.bank[torch.randint(_BANK, (count, _RIVALS))]
        shifts = torch.rand(count, _SHIFTS, 2).to(label)
        slides = ((torch.arange(_SLIDES)[:, None] + torch.rand(count, 1, 1)) / _SLIDES).to(label)
        # People often leave a crop flush with an edge, so a sixth of the positions are.
        shifts, slides = ((1.2 * at - 0.1).clamp(0, 1) for at in (shifts, slides))
        return [
            torch.cat([label[:, None], rivals], 1),
            geometry.placed(size, shifts),
            geometry.placed(size / size.amax(2, keepdim=True), slides),
        ]


def _vote_loss(scores: Tensor, votes: Tensor) -> Tensor:
    lead = _VOTE_PER_SCORE * (scores[..., 0::2] - scores[..., 1::2])
    cast = votes.sum(-1)
    share = (votes[..., 0] / cast.clamp(min=1)).expand_as(lead)
    losses = functional.binary_cross_entropy_with_logits(lead, share, reduction="none")
    return (losses.mean(0) * (cast > 0)).sum() / (cast > 0).sum().clamp(min=1)


def _fit_directions(narrow: nn.Conv2d, cells: Tensor) -> None:
    """Set a 1x1 convolution to the principal components of some cells, half whitened."""
    spreads, directions = torch.linalg.eigh(torch.cov(cells.T, correction=0).double())
    spreads = spreads[-narrow.out_channels :].clamp(min=1e-4).sqrt()
    weight = (directions[:, -narrow.out_channels :] / (spreads * spreads.mean()).sqrt()).T.float()
    narrow.load_state_dict({"weight": weight[..., None, None], "bias": -weight @ cells.mean(0)})
