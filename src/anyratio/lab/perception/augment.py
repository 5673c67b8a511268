"""Batch augmentation on the training device.

Shapes never depend on data and nothing is copied from the host, so that it can be compiled and
captured in a CUDA graph.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from anyratio.lab.perception.labels import (
    CLASS_COLUMN,
    HIDDEN,
    IGNORED,
    KEYPOINT_COLUMN,
    POSITIVE,
    STATE_COLUMN,
    VISIBLE,
)
from anyratio.lab.perception.store import MAX_INSTANCES, SUBJECT_PLANE, TEXT_PLANE

_MIN_BOX_PIXELS = 4.0
_MIN_VISIBLE_FRACTION = 0.3
_MOSAIC_DIVISOR, _OVERLAY_DIVISOR = 8, 3  # of the batch size
_MOSAIC_SUBJECT_WEIGHT = 0.15


class Batch(NamedTuple):
    """Augmented samples. Maps are subject, text and watermark."""

    images: Tensor  # (N, 3, S, S) in 0..1
    clean_images: Tensor  # the same, before changes of tone
    maps: Tensor  # (N, 3, S/2, S/2)
    map_weights: Tensor  # the same shape
    instances: Tensor  # (N, MAX_INSTANCES, COLUMN_COUNT)


def _draw_uniform(like: Tensor, low: float, high: float, *shape: int) -> Tensor:
    """Return random values of shape ``(len(like), *shape)``."""
    return low + (high - low) * torch.rand(len(like), *shape, device=like.device)


def _draw_flags(like: Tensor, probability: float, *shape: int) -> Tensor:
    return _draw_uniform(like, 0, 1, *shape) < probability


def make_sampling_grid(center: Tensor, x_axis: Tensor, y_axis: Tensor, side: int) -> Tensor:
    """Return a ``grid_sample`` grid for views given as ``(N, 2)`` vectors in fractions."""
    steps = (torch.arange(side, device=center.device) + 0.5) / side - 0.5
    columns, rows = steps[:, None] * x_axis[:, None], steps[:, None] * y_axis[:, None]
    return 2 * (center[:, None, None] + columns[:, None] + rows[:, :, None]) - 1


def _draw_views(like: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Return each view's center, x axis and y axis, and whether it is magnified beyond context."""
    kind = _draw_uniform(like, 0, 1, 1)
    extent = _draw_uniform(like, 0.55, 1.1, 1) * _draw_uniform(like, 0.82, 1.18, 2)
    extent = torch.where(kind < 0.3, 1.0, extent.clamp(max=1))
    is_detail = kind > 0.94
    extent = torch.where(is_detail, extent * _draw_uniform(like, 0.3, 0.6, 1), extent)
    center = 0.5 + _draw_uniform(like, -0.5, 0.5, 2) * (1 - extent)
    # A view larger than the photo shows letterbox bars, a frame or edge lines.
    border = 0.015 + 0.7 * _draw_uniform(like, 0, 1, 1) ** 2
    has_bars = _draw_flags(like, 0.5, 1)
    border = border * torch.cat([has_bars, ~has_bars], 1).maximum(_draw_flags(like, 0.35, 1))
    extent = extent + border * (kind < 0.1)
    center = center + _draw_uniform(like, -0.5, 0.5, 2) * border * (kind < 0.025)

    angle = _draw_uniform(like, -0.5, 0.5, 1) * _draw_flags(like, 0.15, 1) * (kind > 0.3)
    quarter_turns = _draw_uniform(like, -1.7, 1.7, 1).round() * _draw_flags(like, 0.09, 1)
    angle = angle + quarter_turns * math.pi / 2
    direction = torch.where(_draw_flags(like, 0.5, 1), -1.0, 1.0)
    x_axis = direction * extent * torch.cat([angle.cos(), angle.sin()], 1)
    return center, x_axis, extent * torch.cat([-angle.sin(), angle.cos()], 1), is_detail


def _transform_instances(rows: Tensor, center: Tensor, x_axis: Tensor, y_axis: Tensor) -> Tensor:
    """Map rows from the photo to the view, and ignore those that are mostly outside it."""
    (a, c), (b, d) = x_axis.unbind(1), y_axis.unbind(1)
    determinant = (a * d - b * c)[:, None, None]
    inverse = torch.stack([d, -b, -c, a], 1).reshape(-1, 2, 2) / determinant

    def transform_points(points: Tensor) -> Tensor:
        return ((points - center[:, None])[:, :, None] * inverse[:, None]).sum(-1) + 0.5

    state = rows[..., STATE_COLUMN, None]
    middle = transform_points((rows[..., :2] + rows[..., 2:4]) / 2)
    spans = (rows[..., 2:4] - rows[..., :2])[:, :, None] * inverse[:, None] / 2
    # An instance rotates like the ellipse in its box; an ignored region keeps its corners.
    half = torch.where(state == POSITIVE, spans.square().sum(-1).sqrt(), spans.abs().sum(-1))
    low, high = (middle - half).clamp(0, 1), (middle + half).clamp(0, 1)
    fraction = ((high - low) / (2 * half + 1e-6)).split(1, -1)
    fraction_visible = fraction[0] * fraction[1]
    state = torch.where(fraction_visible < _MIN_VISIBLE_FRACTION, state.clamp(max=IGNORED), state)

    keypoints = rows[..., KEYPOINT_COLUMN:].unflatten(-1, (-1, 3))
    swapped = keypoints[:, :, 1:].unflatten(2, (-1, 2)).flip(3).flatten(2, 3)
    mirrored = torch.cat([keypoints[:, :, :1], swapped], 2)
    keypoints = torch.where(determinant[..., None] < 0, mirrored, keypoints)
    points = transform_points(keypoints[..., :2].flatten(1, 2)).unflatten(1, (rows.shape[1], -1))
    is_outside = (points - 0.5).abs().amax(-1, keepdim=True) > 0.5
    visibility = keypoints[..., 2:]
    visibility = torch.where(is_outside & (visibility == VISIBLE), HIDDEN, visibility)
    columns = [low, high, rows[..., CLASS_COLUMN, None], state * (fraction_visible > 0)]
    return torch.cat([*columns, torch.cat([points, visibility], -1).flatten(2)], -1)


def _draw_backgrounds(like: Tensor, side: int) -> Tensor:
    """Return black, white or colored backgrounds, some with a vertical gradient."""
    kind = _draw_uniform(like, 0, 1, 1, 1, 1)
    color = torch.where(kind < 0.65, (kind < 0.3).float(), _draw_uniform(like, 0, 1, 3, 1, 1))
    slope = _draw_uniform(like, -0.4, 0.4, 3, 1, 1) * (kind > 0.85)
    return (color + slope * torch.linspace(-1, 1, side, device=like.device)[:, None]).clamp(0, 1)


def _warp_photos(planes: Tensor, rows: Tensor, weights: Tensor) -> tuple[Tensor, ...]:
    """Sample views, and replace some backgrounds; return images, masks, rows and map weights."""
    side = planes.shape[-1]
    # A cut-out keeps only its subject, and a blank keeps nothing.
    is_cutout = _draw_flags(planes, 0.15, 1, 1, 1) & (weights[:, :1, None, None] == 1)
    is_blank = _draw_flags(planes, 0.006, 1, 1, 1)
    source = planes.float() / 255
    middles = (rows[..., :2] + rows[..., 2:4] - 1)[:, None]
    on_subject = functional.grid_sample(
        source[:, SUBJECT_PLANE, None], middles, align_corners=False
    )
    state = rows[..., STATE_COLUMN]
    is_erased = is_cutout[:, 0, 0] & (on_subject[:, 0, 0] < 0.5)
    state = torch.where(is_erased, state.clamp(max=IGNORED), state) * ~is_blank[:, 0, 0]
    rows = torch.cat([rows[..., :STATE_COLUMN], state[..., None], rows[..., KEYPOINT_COLUMN:]], -1)

    center, x_axis, y_axis, is_detail = _draw_views(planes)
    grid = make_sampling_grid(center, x_axis, y_axis, side)
    warped = functional.grid_sample(source, grid, padding_mode="border", align_corners=False)
    coverage = (grid.abs().amax(-1) <= 1)[:, None] * ~is_blank
    subject = warped[:, SUBJECT_PLANE, None] * coverage
    opacity = torch.where(is_cutout, subject, coverage.float())
    images = warped[:, :3] * opacity + _draw_backgrounds(planes, side) * (1 - opacity)
    # A magnified part of a subject has no known subject of its own.
    is_ambiguous = is_detail & (subject.mean((2, 3)) > 0.05)
    subject_weight = torch.where(is_blank[:, 0, 0], 1.0, weights[:, :1] * ~is_ambiguous)
    return (
        images,
        torch.cat([subject, warped[:, TEXT_PLANE, None] * opacity], 1),
        _transform_instances(rows, center, x_axis, y_axis),
        torch.cat([subject_weight, weights[:, 1:]], 1)[..., None, None].expand(-1, -1, side, side),
    )


def _tile_maps(maps: Tensor, count: int) -> Tensor:
    """Return ``count`` 2x2 mosaics of the first ``4 * count`` maps, at the same size."""
    tiles = functional.avg_pool2d(maps[: 4 * count], 2).unflatten(0, (count, 2, 2))
    return tiles.permute(0, 3, 1, 4, 2, 5).flatten(4, 5).flatten(2, 3)


def _tile_instances(rows: Tensor, count: int) -> Tensor:
    """Return the rows of the mosaics that ``_tile_maps`` makes."""
    index = torch.arange(4 * count, device=rows.device)
    center = 1 - torch.stack([index % 2, index // 2 % 2], 1).float()
    x_axis = functional.pad(torch.full_like(center[:, :1], 2), (0, 1))
    tiled = _transform_instances(rows[: 4 * count], center, x_axis, x_axis.flip(1))
    tiled = tiled.reshape(count, 4 * MAX_INSTANCES, -1)
    priority = (tiled[..., 2] - tiled[..., 0]) * (tiled[..., STATE_COLUMN] > 0)
    return tiled.take_along_dim(priority.topk(MAX_INSTANCES).indices[..., None], 1)


def _apply_overlays(images: Tensor, overlay_bank: Tensor) -> tuple[Tensor, Tensor]:
    """Draw a random overlay on each image; return the images and the overlays as drawn."""
    indices = torch.randint(len(overlay_bank), (len(images),), device=images.device)
    scale = _draw_uniform(images, 0.98, 1.06, 2)
    x_axis, y_axis = functional.pad(scale[:, :1], (0, 1)), functional.pad(scale[:, 1:], (1, 0))
    grid = make_sampling_grid(
        _draw_uniform(images, 0.49, 0.51, 2), x_axis, y_axis, images.shape[-1]
    )
    overlays = functional.grid_sample(overlay_bank[indices] / 255, grid, align_corners=False)
    ink, backing, _, watermark = overlays.split(1, 1)
    images = images + backing * (_draw_uniform(images, 0, 1, 3, 1, 1) ** 2 - images)
    behind = (images * ink).mean((1, 2, 3), True) / (ink.mean((1, 2, 3), True) + 1e-6)
    color = _draw_uniform(images, 0, 1, 3, 1, 1)
    has_watermark = watermark.amax((2, 3), keepdim=True) > 0
    needs_contrast = (color.mean(1, True) - behind).abs() < 0.25
    needs_contrast = needs_contrast | _draw_flags(images, 0.4, 1, 1, 1) | has_watermark
    is_light = behind < torch.where(has_watermark, 0.7, 0.5)
    color = torch.where(needs_contrast, 0.12 * color + 0.88 * is_light, color)
    return images + ink * (color - images), overlays


def _change_tone(images: Tensor, subject: Tensor) -> Tensor:
    """Vary sharpness, color, exposure and gamma, and make silhouettes and night scenes."""

    def draw(low: float, high: float, probability: float, channel_count: int = 1) -> Tensor:
        values = _draw_uniform(images, low, high, channel_count, 1, 1)
        return values * _draw_flags(images, probability, 1, 1, 1)

    blurred = functional.avg_pool2d(images, 3, 1, 1, count_include_pad=False)
    images = images + (images - blurred) * draw(-0.8, 1.4, 0.7)
    gray = images.mean(1, keepdim=True)
    images = gray + (images - gray) * (1 + draw(-0.5, 0.5, 0.7)) * _draw_flags(gray, 0.9, 1, 1, 1)
    gain = draw(-0.1, 0.1, 0.6, 3) + draw(-0.4, 0.3, 0.05, 3) + draw(-0.4, 0.25, 0.7)
    gain = gain + draw(-1.5, -0.5, 0.06) + subject * draw(-2.5, -1, 0.025)
    # The subject's tone also varies alone, so that scores do not follow a face's lightness.
    gamma = draw(-0.65, 0.75, 0.65) + subject * draw(-0.5, 0.7, 0.2)
    images = (images.clamp(1e-4, 1) ** gamma.exp()) * gain.exp()
    images = images + (0.7 - images) * draw(0, 0.5, 0.06)  # haze
    return (images + torch.randn_like(gray) * draw(0, 0.03, 0.3)).clamp(0, 1)


def augment_batch(planes: Tensor, rows: Tensor, weights: Tensor, overlay_bank: Tensor) -> Batch:
    """Augment the tensors of ``PhotoStore.sample_photos``.

    Args:
        planes: ``(N, 5, S, S)`` bytes.
        rows: ``(N, MAX_INSTANCES, COLUMN_COUNT)`` instances.
        weights: ``(N, 2)`` loss weights of the subject and text masks.
        overlay_bank: ``(n, 4, S, S)`` bytes from ``OverlayRenderer``.
    """
    images, masks, rows, weights = _warp_photos(planes, rows, weights)
    if count := len(images) // _MOSAIC_DIVISOR:
        tiled = _tile_maps(weights, count)
        tiled = torch.cat([tiled[:, :1] * _MOSAIC_SUBJECT_WEIGHT, tiled[:, 1:]], 1)
        weights = torch.cat([weights[:-count], tiled])
        images, masks = (torch.cat([m[:-count], _tile_maps(m, count)]) for m in (images, masks))
        rows = torch.cat([rows[:-count], _tile_instances(rows, count)])
    is_tiny = (rows[..., 2:4] - rows[..., :2]).amax(-1) * images.shape[-1] < _MIN_BOX_PIXELS
    state = rows[..., STATE_COLUMN]
    state = torch.where(is_tiny, state.clamp(max=IGNORED), state)
    rows = torch.cat([rows[..., :STATE_COLUMN], state[..., None], rows[..., KEYPOINT_COLUMN:]], -1)

    count = max(1, len(images) // _OVERLAY_DIVISOR)
    drawn, overlays = _apply_overlays(images[:count], overlay_bank)
    images = torch.cat([drawn, images[count:]]).contiguous(memory_format=torch.channels_last)
    overlays = functional.pad(functional.avg_pool2d(overlays, 2), (0,) * 7 + (len(images) - count,))
    subject, real_text = functional.avg_pool2d(masks, 2).split(1, 1)
    subject_weight, text_weight = functional.avg_pool2d(weights, 2).split(1, 1)
    text_weight = text_weight.maximum((overlays.amax(1, keepdim=True) > 0).float())
    # Text in the photo itself may be a real watermark, so it is only a weak negative.
    watermark_weight = (1 - 0.8 * real_text).maximum(overlays[:, 3:])
    return Batch(
        images=_change_tone(images, masks[:, :1]),
        clean_images=images,
        maps=torch.cat([subject, real_text.maximum(overlays[:, 2:3]), overlays[:, 3:]], 1),
        map_weights=torch.cat([subject_weight, text_weight, watermark_weight], 1),
        instances=rows,
    )
