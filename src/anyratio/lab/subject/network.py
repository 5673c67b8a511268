"""The student: a timm backbone, one attention layer for context, and a top-down decoder."""

from typing import NamedTuple

import timm
import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from anyratio.lab.subject.canvas import FEATURE_CHANNELS

FACE_STRIDE = 8
_IMAGENET = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)  # mean and spread


def normalise(pixels: Tensor) -> Tensor:
    """(N, H, W, 3) bytes to (N, 3, H, W) in ImageNet's units."""
    mean, spread = torch.tensor(_IMAGENET, device=pixels.device)
    return (pixels.float().permute(0, 3, 1, 2) - mean[:, None, None]) / spread[:, None, None]


def conv(inputs: int, outputs: int, kernel: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


class _Context(nn.Module):
    """Self-attention over the coarsest cells: what stands out depends on the whole picture."""

    def __init__(self, width: int, heads: int = 4) -> None:
        super().__init__()
        self.heads = heads
        self.norm = nn.BatchNorm2d(width)
        self.project = nn.Conv2d(width, 3 * width, 1)
        self.merge = nn.Conv2d(width, width, 1)
        self.mix = conv(width, width, 3)

    def forward(self, cells: Tensor) -> Tensor:
        depth = cells.shape[1] // self.heads
        parts = self.project(self.norm(cells)).reshape(cells.shape[0], 3, self.heads, depth, -1)
        query, key, value = parts.unbind(1)
        attention = (query.transpose(2, 3) @ key / depth**0.5).softmax(-1)
        cells = cells + self.merge((value @ attention.transpose(2, 3)).reshape(cells.shape))
        return cells + self.mix(cells)


class _Rise(nn.Module):
    """Double the resolution and join the backbone's features of that stride."""

    def __init__(self, coarse: int, fine: int, width: int) -> None:
        super().__init__()
        self.narrow = nn.Conv2d(coarse, width, 1, bias=False)
        self.side = conv(fine, width, 1)
        self.fuse = conv(width, width, 3)

    def forward(self, coarse: Tensor, fine: Tensor) -> Tensor:
        risen = interpolate(self.narrow(coarse), scale_factor=2, mode="bilinear")
        fused: Tensor = self.fuse(risen + self.side(fine))
        return fused


class Prediction(NamedTuple):
    subject: Tensor  # logits, stride 2
    text: Tensor  # logits, stride 4
    faces: Tensor  # as decode_faces reads it, stride 8
    features: Tensor  # imitates the teacher, stride 16; not exported


class SubjectNet(nn.Module):
    def __init__(self, backbone: str, *, pretrained: bool) -> None:
        super().__init__()
        self.backbone = timm.create_model(
            backbone, pretrained=pretrained, features_only=True, out_indices=(1, 2, 3, 4)
        )
        c4, c8, c16, c32 = self.backbone.feature_info.channels()  # type: ignore[union-attr, operator]
        self.top = nn.Sequential(conv(c32, 128, 1), _Context(128))
        self.rise16, self.rise8 = _Rise(128, c16, 96), _Rise(96, c8, 48)
        self.rise4 = _Rise(48, c4, 16)
        self.subject = nn.Sequential(nn.Conv2d(16, 4, 3, padding=1), nn.PixelShuffle(2))
        self.details = nn.Sequential(conv(48, 48, 3), nn.Conv2d(48, 9, 1))
        self.imitate = nn.Conv2d(96, FEATURE_CHANNELS, 1)
        # Faces and lettering are rare, so both start out as unlikely.
        self.rare = nn.Buffer(torch.tensor([4.0, 0, 0, 0, 0, 4, 4, 4, 4])[:, None, None])

    def forward(self, pixels: Tensor) -> Prediction:
        at4, at8, at16, at32 = self.backbone(normalise(pixels))
        at16 = self.rise16(self.top(at32), at16)
        at8 = self.rise8(at16, at8)
        details = self.details(at8).float() - self.rare
        return Prediction(
            subject=self.subject(self.rise4(at8, at4))[:, 0].float(),
            text=nn.functional.pixel_shuffle(details[:, 5:], 2)[:, 0],
            faces=details[:, :5],
            features=self.imitate(at16).float(),
        )

    def start_training(self) -> None:
        """Enter training mode with the layers frozen that are slow to train on a CPU.

        The gradients of depthwise kernels and of the first, largest feature maps take
        three quarters of a step, for about 5% of the weights.
        """
        self.train()
        for name, module in self.backbone.named_modules():
            early = name.startswith(("conv_stem", "conv1", "bn1", "blocks.0", "blocks.1"))
            if early or (isinstance(module, nn.Conv2d) and module.groups > 1):
                module.eval().requires_grad_(False)
