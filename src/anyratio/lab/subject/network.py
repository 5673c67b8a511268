"""The version 1 network. Its attribute names are keys of stored checkpoints."""

import timm
import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, pixel_shuffle

from anyratio.lab.perception.network import make_conv, normalize_pixels


class _ContextBlock(nn.Module):
    """Self-attention over the coarsest cells."""

    def __init__(self, width: int, head_count: int = 4) -> None:
        super().__init__()
        self.head_count = head_count
        self.norm = nn.BatchNorm2d(width)
        self.project = nn.Conv2d(width, 3 * width, 1)
        self.merge = nn.Conv2d(width, width, 1)
        self.mix = make_conv(width, width, 3)

    def forward(self, cells: Tensor) -> Tensor:
        depth = cells.shape[1] // self.head_count
        projected = self.project(self.norm(cells))
        query, key, value = projected.reshape(len(cells), 3, self.head_count, depth, -1).unbind(1)
        attention = (query.transpose(2, 3) @ key / depth**0.5).softmax(-1)
        cells = cells + self.merge((value @ attention.transpose(2, 3)).reshape(cells.shape))
        return cells + self.mix(cells)


class _UpsampleBlock(nn.Module):
    """Double the resolution and add the backbone's features of that stride."""

    def __init__(self, coarse_width: int, fine_width: int, width: int) -> None:
        super().__init__()
        self.narrow = nn.Conv2d(coarse_width, width, 1, bias=False)
        self.side = make_conv(fine_width, width)
        self.fuse = make_conv(width, width, 3)

    def forward(self, coarse: Tensor, fine: Tensor) -> Tensor:
        upsampled = interpolate(self.narrow(coarse), scale_factor=2, mode="bilinear")
        fused: Tensor = self.fuse(upsampled + self.side(fine))
        return fused


class SubjectNet(nn.Module):
    """Maps ``(N, H, W, 3)`` bytes to subject logits, text logits and a detection grid of faces."""

    def __init__(self, backbone: str) -> None:
        super().__init__()
        self.backbone = timm.create_model(backbone, features_only=True, out_indices=(1, 2, 3, 4))
        c4, c8, c16, c32 = self.backbone.feature_info.channels()  # type: ignore[union-attr, operator]
        self.top = nn.Sequential(make_conv(c32, 128), _ContextBlock(128))
        self.rise16, self.rise8 = _UpsampleBlock(128, c16, 96), _UpsampleBlock(96, c8, 48)
        self.rise4 = _UpsampleBlock(48, c4, 16)
        self.subject = nn.Sequential(nn.Conv2d(16, 4, 3, padding=1), nn.PixelShuffle(2))
        self.details = nn.Sequential(make_conv(48, 48, 3), nn.Conv2d(48, 9, 1))
        self.rare = nn.Buffer(torch.zeros(9, 1, 1))  # the negated prior logits

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        stride_4, stride_8, stride_16, stride_32 = self.backbone(normalize_pixels(pixels))
        stride_8 = self.rise8(self.rise16(self.top(stride_32), stride_16), stride_8)
        details = self.details(stride_8) - self.rare
        subject = self.subject(self.rise4(stride_8, stride_4))[:, 0]
        return subject, pixel_shuffle(details[:, 5:], 2)[:, 0], details[:, :5]
