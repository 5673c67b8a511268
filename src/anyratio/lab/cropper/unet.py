"""GenCrop's simpler variant: a U-Net that marks the pixels of the crop."""

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from anyratio.lab.cropper import boxes as geometry
from anyratio.lab.cropper.network import Backbone, Batch, CropNetwork, Planes, resized
from anyratio.lab.cropper.recipe import Recipe
from anyratio.lab.perception.network import make_conv

_WIDTHS = (256, 128, 64, 32)  # of the decoder, coarsest first


def largest_region(chances: Tensor) -> Tensor:
    """The largest connected part above 0.5, or above the first halving of it that finds one."""
    threshold = 0.5
    while 0 < chances.max() <= threshold:
        threshold /= 2
    regions, _ = ndimage.label((chances > threshold).cpu().numpy())
    sizes = np.bincount(regions.ravel(), minlength=2)[1:]
    return torch.from_numpy(regions == 1 + sizes.argmax()).to(chances.device)


class UNet(CropNetwork):
    padded = True

    def __init__(self, recipe: Recipe, *, pretrained: bool) -> None:
        super().__init__()
        self.side, self.planes = recipe.side, Planes(recipe)
        self.backbone = Backbone(recipe, self.planes.channels, len(_WIDTHS), pretrained=pretrained)
        stages = list(zip(self.backbone.channels[::-1], (0, *_WIDTHS), _WIDTHS, strict=False))
        self.rises = nn.ModuleList(
            nn.Sequential(make_conv(skipped + coarser, width, 3), make_conv(width, width, 3))
            for skipped, coarser, width in stages
        )
        self.mark = nn.Conv2d(stages[-1][2], 1, 1)

    def _logits(self, layers: Tensor) -> Tensor:
        *finer, coarsest = self.backbone(self.planes(layers))
        cells = self.rises[0](coarsest)
        for rise, skipped in zip(self.rises[1:], finer[::-1], strict=True):
            cells = rise(torch.cat([resized(cells, skipped.shape[-1]), skipped], 1))
        return resized(self.mark(cells), self.side)[:, 0]

    def forward(self, layers: Tensor, ratio: Tensor) -> tuple[Tensor, Tensor]:
        frame = geometry.frame(ratio)
        chances = self._logits(layers).sigmoid() * (geometry.coverage(frame, self.side) > 0.5)
        masks = torch.stack([largest_region(one) for one in chances])
        box = geometry.inside(geometry.bounds(masks, frame), frame).clamp(0, 1)
        return box, box[:, None]

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        label = geometry.onto(batch.label, geometry.frame(batch.ratio))
        truth = geometry.coverage(label, self.side).clamp(max=1)
        return {"mask": binary_cross_entropy_with_logits(self._logits(batch.layers), truth)}
