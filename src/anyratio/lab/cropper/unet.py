"""GenCrop's U-Net baseline, which segments the pixels of the crop."""

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from anyratio.lab.cropper import boxes as geometry
from anyratio.lab.cropper.config import TrainingConfig
from anyratio.lab.cropper.network import Backbone, Batch, CropNetwork, InputEncoder, resize_square
from anyratio.lab.perception.network import make_conv

_DECODER_CHANNELS = (256, 128, 64, 32)  # coarsest first


def find_largest_component(probabilities: Tensor) -> Tensor:
    """Return the largest connected component of an ``(H, W)`` map, as a bool mask.

    The threshold starts at 0.5 and is halved until some pixel exceeds it.
    """
    threshold = 0.5
    while 0 < probabilities.max() <= threshold:
        threshold /= 2
    regions, _ = ndimage.label((probabilities > threshold).cpu().numpy())
    sizes = np.bincount(regions.ravel(), minlength=2)[1:]
    return torch.from_numpy(regions == 1 + sizes.argmax()).to(probabilities.device)


class UNet(CropNetwork):
    padded = True

    def __init__(self, config: TrainingConfig, *, pretrained: bool) -> None:
        super().__init__()
        self.side, self.planes = config.side, InputEncoder(config)
        self.backbone = Backbone(
            config, self.planes.channels, len(_DECODER_CHANNELS), pretrained=pretrained
        )
        stages = list(
            zip(
                self.backbone.channels[::-1],
                (0, *_DECODER_CHANNELS),
                _DECODER_CHANNELS,
                strict=False,
            )
        )
        self.rises = nn.ModuleList(
            nn.Sequential(make_conv(skip + coarser, width, 3), make_conv(width, width, 3))
            for skip, coarser, width in stages
        )
        self.mark = nn.Conv2d(stages[-1][2], 1, 1)

    def _compute_logits(self, layers: Tensor) -> Tensor:
        *finer, coarsest = self.backbone(self.planes(layers))
        cells = self.rises[0](coarsest)
        for block, skip in zip(self.rises[1:], finer[::-1], strict=True):
            cells = block(torch.cat([resize_square(cells, skip.shape[-1]), skip], 1))
        return resize_square(self.mark(cells), self.side)[:, 0]

    def forward(self, layers: Tensor, ratio: Tensor) -> tuple[Tensor, Tensor]:
        frame = geometry.compute_letterbox_boxes(ratio)
        probabilities = self._compute_logits(layers).sigmoid() * (
            geometry.rasterize_boxes(frame, self.side) > 0.5
        )
        masks = torch.stack(
            [find_largest_component(probability_map) for probability_map in probabilities]
        )
        box = geometry.convert_to_window(geometry.compute_mask_bounds(masks, frame), frame).clamp(
            0, 1
        )
        return box, box[:, None]

    def compute_losses(self, batch: Batch) -> dict[str, Tensor]:
        label = geometry.convert_from_window(
            batch.label, geometry.compute_letterbox_boxes(batch.ratio)
        )
        targets = geometry.rasterize_boxes(label, self.side).clamp(max=1)
        return {
            "mask": binary_cross_entropy_with_logits(self._compute_logits(batch.layers), targets)
        }
