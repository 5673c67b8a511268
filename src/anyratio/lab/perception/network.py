"""The perception network, its DINOv2 teacher, and the output heads that they share."""

from typing import Any, NamedTuple

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from anyratio.perception.classes import HEAD, HEAD_KEYPOINT_COUNT, KEYPOINT_COUNT

BOX_CHANNEL_COUNT = 4
OBJECT_CHANNEL_COUNT = HEAD + BOX_CHANNEL_COUNT + 3 * KEYPOINT_COUNT
HEAD_CHANNEL_COUNT = 2 + BOX_CHANNEL_COUNT + 3 * HEAD_KEYPOINT_COUNT
_FACE_CHANNEL_COUNT = 1 + BOX_CHANNEL_COUNT
_TEXT_CHANNEL_COUNT = 8  # text and watermark, 2x2 pixels per cell
_RARE_LOGIT = -4.0
_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
WIDTH_16, WIDTH_8, WIDTH_4 = 128, 64, 16  # the decoder's channels at each stride


class Prediction(NamedTuple):
    """Dense outputs, all ``(N, C, rows, columns)``.

    A detection grid holds class logits, then the box center's offset and the log size in cells,
    then ``(x, y, visibility logit)`` for each keypoint, relative to the box's center and size.
    """

    subject: Tensor  # logits, stride 2
    text: Tensor  # text and watermark logits, stride 4
    objects: Tensor  # detection grid of COCO's classes, stride 16
    heads: Tensor  # detection grid of human and animal heads, stride 8
    faces: Tensor  # detection grid, stride 8
    keypoints: Tensor  # heatmap logits of person keypoints, stride 8
    features: Tensor  # stride 16


def normalize_images(images: Tensor) -> Tensor:
    """Map ``(N, 3, H, W)`` RGB in 0..1 to ImageNet's units."""
    channels = zip(images.unbind(1), _IMAGENET_MEAN, _IMAGENET_STD, strict=True)
    stacked = torch.stack([(channel - mean) / std for channel, mean, std in channels], -1)
    return stacked.permute(0, 3, 1, 2)


def normalize_pixels(pixels: Tensor) -> Tensor:
    """Map ``(N, H, W, 3)`` bytes to ``(N, 3, H, W)`` in ImageNet's units."""
    mean, std = 255 * torch.tensor([_IMAGENET_MEAN, _IMAGENET_STD], device=pixels.device)
    return (pixels.permute(0, 3, 1, 2).float() - mean[:, None, None]) / std[:, None, None]


def make_conv(inputs: int, outputs: int, kernel_size: int = 1, groups: int = 1) -> nn.Sequential:
    """Return a convolution with batch normalization and ReLU."""
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel_size, 1, kernel_size // 2, groups=groups, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


def _make_separable_conv(inputs: int, outputs: int, kernel_size: int = 3) -> nn.Sequential:
    return nn.Sequential(make_conv(inputs, inputs, kernel_size, inputs), make_conv(inputs, outputs))


def make_output_conv(inputs: int, outputs: int, rare_channels: list[int]) -> nn.Conv2d:
    """Return a 1x1 convolution whose ``rare_channels`` start at a low probability."""
    layer = nn.Conv2d(inputs, outputs, 1)
    bias = torch.zeros(outputs)
    bias[rare_channels] = _RARE_LOGIT
    layer.load_state_dict({"weight": 0.1 * layer.weight.detach(), "bias": bias})
    return layer


def upsample_features(features: Tensor) -> Tensor:
    """Double a map's resolution by repeating cells."""
    return functional.interpolate(features, scale_factor=2.0, mode="nearest")


class _AttentionBlock(nn.Module):
    """A pre-norm transformer block over grid cells, for any grid size."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width
        self.position = nn.Conv2d(width, width, 3, padding=1, groups=width)
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.merge = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width)
        )

    def forward(self, grid: Tensor) -> Tensor:
        tokens = (grid + self.position(grid)).flatten(2).transpose(1, 2)
        projected = self.project(tokens).reshape(tokens.shape[0], -1, 3, self.width // 32, 32)
        query, key, value = projected.permute(2, 0, 3, 1, 4).unbind(0)
        attended = functional.scaled_dot_product_attention(query, key, value)
        tokens = tokens + self.merge(attended.transpose(1, 2).flatten(2))
        tokens = tokens + self.mlp(tokens)
        return tokens.transpose(1, 2).reshape(grid.shape)


class _OutputHeads(nn.Module):
    def __init__(self, width_16: int, width_8: int, width_4: int) -> None:
        super().__init__()
        self.objects = nn.Sequential(
            _make_separable_conv(width_16, 192),
            make_output_conv(192, OBJECT_CHANNEL_COUNT, list(range(HEAD))),
        )
        self.sizes = [HEAD_CHANNEL_COUNT, _FACE_CHANNEL_COUNT, KEYPOINT_COUNT, _TEXT_CHANNEL_COUNT]
        first_map = HEAD_CHANNEL_COUNT + _FACE_CHANNEL_COUNT
        rare_channels = [0, 1, HEAD_CHANNEL_COUNT, *range(first_map, sum(self.sizes))]
        self.parts = nn.Sequential(
            _make_separable_conv(width_8, 96), make_output_conv(96, sum(self.sizes), rare_channels)
        )
        self.reduce_8 = make_conv(width_8, width_4)
        self.subject = nn.Sequential(
            make_conv(width_4, width_4, 3), nn.Conv2d(width_4, 4, 3, padding=1), nn.PixelShuffle(2)
        )

    def forward(self, stride_16: Tensor, stride_8: Tensor, stride_4: Tensor) -> Prediction:
        heads, faces, keypoints, text = self.parts(stride_8).float().split(self.sizes, 1)
        return Prediction(
            subject=self.subject(upsample_features(self.reduce_8(stride_8)) + stride_4).float(),
            text=functional.pixel_shuffle(text, 2),
            objects=self.objects(stride_16).float(),
            heads=heads,
            faces=faces,
            keypoints=keypoints,
            features=stride_16,
        )


class PerceptionNetwork(nn.Module):
    """A timm backbone, attention at stride 32, and a top-down decoder.

    It takes ``(N, 3, H, W)`` RGB in 0..1, with sides divisible by 32.
    """

    def __init__(self, backbone: str, *, pretrained: bool) -> None:
        super().__init__()
        model: Any = timm.create_model(
            backbone, pretrained=pretrained, features_only=True, out_indices=(1, 2, 3, 4)
        )
        channels = model.feature_info.channels()
        if hasattr(model, "blocks") and type(model.blocks[-1][0]).__name__ == "ConvBnAct":
            # MobileNets end in a wide 1x1 convolution that serves only their classifier.
            channels[-1] = model.blocks[-1][0].conv.in_channels
            model.blocks[-1][0] = nn.Identity()
        self.backbone = model
        self.context = nn.Sequential(
            make_conv(channels[3], 192),
            _AttentionBlock(192),
            _AttentionBlock(192),
            make_conv(192, WIDTH_16),
        )
        self.lateral_16 = make_conv(channels[2], WIDTH_16)
        self.fuse_16 = nn.ModuleList(_make_separable_conv(WIDTH_16, WIDTH_16, 5) for _ in range(2))
        self.reduce_16 = make_conv(WIDTH_16, WIDTH_8)
        self.lateral_8 = make_conv(channels[1], WIDTH_8)
        self.fuse_8 = _make_separable_conv(WIDTH_8, WIDTH_8, 5)
        self.lateral_4 = make_conv(channels[0], WIDTH_4)
        self.outputs = _OutputHeads(WIDTH_16, WIDTH_8, WIDTH_4)

    def forward(self, images: Tensor) -> Prediction:
        return self.decode(*self.backbone(normalize_images(images)))

    def decode(self, *backbone_maps: Tensor) -> Prediction:
        """Run everything after the backbone on its maps at strides 4, 8, 16 and 32."""
        stride_4, stride_8, stride_16, stride_32 = backbone_maps
        stride_16 = upsample_features(self.context(stride_32)) + self.lateral_16(stride_16)
        for block in self.fuse_16:
            stride_16 = stride_16 + block(stride_16)
        stride_8 = upsample_features(self.reduce_16(stride_16)) + self.lateral_8(stride_8)
        stride_8 = stride_8 + self.fuse_8(stride_8)
        prediction: Prediction = self.outputs(stride_16, stride_8, self.lateral_4(stride_4))
        return prediction


class TeacherNetwork(nn.Module):
    """A decoder on frozen DINOv2 features, which generalize from few labels.

    Heads of cats, dogs and birds teach it the heads of other species, and photos teach it drawings.
    """

    def __init__(self, encoder: Any) -> None:
        super().__init__()
        self.encoder = encoder.eval().requires_grad_(False)
        self.width = int(self.encoder.embed_dim)
        self.reduce = make_conv(3 * self.width, 192)
        self.context = nn.Sequential(
            nn.Conv2d(192, 192, 2, stride=2), *(_AttentionBlock(192) for _ in range(3))
        )
        self.fuse_8 = nn.Sequential(make_conv(192, 128, 3), make_conv(128, 128, 3))
        self.detail = nn.Sequential(
            nn.Conv2d(3, 32, 4, stride=4), make_conv(32, 32, 3), make_conv(32, 32, 3)
        )
        self.outputs = _OutputHeads(192, 128, 32)

    @torch.no_grad()
    def encode(self, images: Tensor, stride: int) -> list[Tensor]:
        """Return three layers' patch tokens as maps, one cell per ``stride`` input pixels."""
        size = [
            side // stride * self.encoder.patch_embed.patch_size[0] for side in images.shape[2:]
        ]
        resized = normalize_images(functional.interpolate(images, size, mode="bilinear"))
        depth = len(self.encoder.blocks)
        maps: list[Tensor] = self.encoder.forward_intermediates(
            resized.to(self.encoder.pos_embed.dtype),
            [depth // 2 - 1, 3 * depth // 4 - 1, depth - 1],
            norm=True,
            intermediates_only=True,
        )
        return maps

    def forward(self, images: Tensor) -> Prediction:
        # One token per 8 pixels finds smaller heads, but takes five times as long.
        stride_8 = self.reduce(torch.cat(self.encode(images, 8 if images.is_cuda else 16), 1))
        stride_8 = stride_8 if images.is_cuda else upsample_features(stride_8)
        stride_16 = self.context(stride_8)
        stride_8 = self.fuse_8(stride_8 + upsample_features(stride_16))
        prediction: Prediction = self.outputs(
            stride_16, stride_8, self.detail(normalize_images(images))
        )
        return prediction
