"""The teacher supplies the labels that each data set lacks."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from anyratio.lab.perception.augment import make_sampling_grid
from anyratio.lab.perception.grids import (
    DecodedGrid,
    compute_iou,
    contains_points,
    decode_grids,
    split_boxes,
)
from anyratio.lab.perception.labels import (
    CLASS_COLUMN,
    COLUMN_COUNT,
    HIDDEN,
    IGNORED,
    KEYPOINT_COLUMN,
    POSITIVE,
    STATE_COLUMN,
    UNKNOWN,
    VISIBLE,
)
from anyratio.lab.perception.network import Prediction
from anyratio.lab.perception.store import MAX_INSTANCES, SUBJECT_PLANE, PhotoStore
from anyratio.perception.classes import ANIMAL_HEAD, HEAD, HEAD_KEYPOINT_COUNT

_CANDIDATE_COUNT = 24  # per grid
_POSITIVE_SCORE, _IGNORED_SCORE = 0.42, 0.22
_ANIMAL_SEARCH_SCORE = 0.1  # an animal's box nearly always holds a head, so the best match counts
_MIN_ANIMAL_SIZE, _ANIMAL_PADDING = 0.1, 1.3
_DUPLICATE_IOU = 0.3
_PSEUDO_MAP_WEIGHTS = (0.6, 0.99)  # subject and text; a weight of 1 marks a given label


def run_network(network: nn.Module, images: Tensor) -> Prediction:
    """Run in bfloat16 on a GPU, and in float32 on a CPU."""
    with torch.autocast("cuda", torch.bfloat16, enabled=images.is_cuda, cache_enabled=False):
        prediction: Prediction = network(images)
    return prediction


def _build_rows(grid: DecodedGrid, heatmaps: Tensor, cells: Tensor, classes: Tensor) -> Tensor:
    """Return positive rows for ``(N, n)`` cell indices; only heads get keypoints."""
    boxes = grid.boxes.take_along_dim(cells[..., None], 1)
    columns = [boxes, classes[..., None], torch.full_like(boxes[..., :1], POSITIVE)]
    if grid.first_class == HEAD:
        keypoints = grid.keypoints.take_along_dim(cells[..., None, None], 1)
        centers, sizes = split_boxes(boxes[:, :, None])
        points = centers + keypoints[..., :2] * sizes
        # Heatmaps transfer to other species better than regressed offsets do.
        heat = heatmaps[:, :HEAD_KEYPOINT_COUNT].sigmoid().flatten(2)
        heat = torch.cat([heat[:, :1], heat[:, 1:].amax(1, keepdim=True).expand(-1, 2, -1)], 1)
        distances = ((grid.cell_centers - points[..., None, :]) / sizes[..., None, :]).square()
        attention = (3 * (heat[:, None] + 1e-4).log() - distances.sum(-1) / 0.02).softmax(-1)
        is_large_animal = (classes == ANIMAL_HEAD)[..., None, None] & (sizes > 5 * grid.cell_size)
        points = torch.where(is_large_animal, attention @ grid.cell_centers, points)
        visibility = torch.where(keypoints[..., 2:] > 0, VISIBLE, HIDDEN)
        columns.append(torch.cat([points, visibility], -1).flatten(2))
    rows = torch.cat(columns, -1)
    return functional.pad(rows, (0, COLUMN_COUNT - rows.shape[-1]))


def _detect_instances(grid: DecodedGrid, heatmaps: Tensor) -> Tensor:
    """Return a grid's best rows after non-maximum suppression; uncertain ones are ignored."""
    scores, classes = grid.logits.sigmoid().max(-1)
    side = round(1 / grid.cell_size)
    peaks = functional.max_pool2d(scores.reshape(-1, 1, side, side), 3, 1, 1).flatten(1)
    scores, cells = (scores * (scores == peaks)).topk(min(_CANDIDATE_COUNT, side * side))
    rows = _build_rows(grid, heatmaps, cells, classes.gather(1, cells) + grid.first_class)
    rows[..., :4] = rows[..., :4].clamp(0, 1)
    limit = _DUPLICATE_IOU if grid.first_class else 0.55
    is_duplicate = (compute_iou(rows[:, :, None], rows[:, None]) > limit).triu(1).any(1)
    state = (scores > _IGNORED_SCORE).float() + (scores > _POSITIVE_SCORE).float()
    rows[..., STATE_COLUMN] = state * ~is_duplicate
    return rows


def merge_instances(given: Tensor, detected: Tensor) -> Tensor:
    """Replace the ignored regions of ``given`` rows with the rows ``detected`` inside them."""
    given_groups, groups = (
        rows[..., CLASS_COLUMN] * (rows[..., CLASS_COLUMN] >= HEAD) for rows in (given, detected)
    )
    same_group = groups[:, :, None] == given_groups[:, None]
    is_ignored, is_positive = (given[..., STATE_COLUMN] == state for state in (IGNORED, POSITIVE))
    inside = contains_points(given, split_boxes(detected)[0]) & same_group & is_ignored[:, None]
    iou = compute_iou(detected[:, :, None], given[:, None]) * same_group * is_positive[:, None]
    is_new = (inside.any(-1) | (groups == ANIMAL_HEAD)) & (iou.amax(-1) < _DUPLICATE_IOU / 2)

    best_iou, best = (iou * (detected[..., STATE_COLUMN, None] > 0)).max(1)
    lacks_keypoints = (given[..., KEYPOINT_COLUMN + 2] == UNKNOWN) & (best_iou > 0.5)
    matched = detected.take_along_dim(best[..., None], 1)
    matched[..., :KEYPOINT_COLUMN] = given[..., :KEYPOINT_COLUMN]
    given = torch.where(lacks_keypoints[..., None], matched, given)
    rows = torch.cat([given, detected], 1)
    # The box of an animal whose head was not found stays ignored.
    is_animal = (given_groups == ANIMAL_HEAD) & (split_boxes(given)[1].amin(-1) < 1)
    rows[..., STATE_COLUMN] *= torch.cat([is_positive | is_animal, is_new], 1)
    priority = (split_boxes(rows)[1].sum(-1) + rows[..., STATE_COLUMN]) * (
        rows[..., STATE_COLUMN] > 0
    )
    return rows.take_along_dim(priority.topk(MAX_INSTANCES).indices[..., None], 1)


@torch.no_grad()
def label_animal_heads(teacher: nn.Module, store: PhotoStore, start: int, batch_size: int) -> None:
    """Magnify each animal's box, in photos from index ``start``, and replace it with its head."""
    rows = store.instances[start : store.count]
    sizes = split_boxes(rows)[1]
    is_animal = (rows[..., CLASS_COLUMN] == ANIMAL_HEAD) & (rows[..., STATE_COLUMN] == IGNORED)
    is_animal &= (sizes.amax(-1) > _MIN_ANIMAL_SIZE) & (sizes.amin(-1) < 1)
    for indices in is_animal.nonzero().split(batch_size) if is_animal.any() else ():
        photos, slots = indices.unbind(1)
        regions = rows[photos, slots]
        center, size = split_boxes(regions)
        extent = (_ANIMAL_PADDING * size.amax(1, keepdim=True)).clamp(0.25, 1)
        origin = (center - extent / 2).clamp(min=0).minimum(1 - extent)
        axes = functional.pad(extent, (0, 1)), functional.pad(extent, (1, 0))
        view = make_sampling_grid(origin + extent / 2, *axes, store.planes.shape[-1])
        images = store.planes[start + photos, :3] / 255
        prediction = run_network(teacher, functional.grid_sample(images, view, align_corners=False))
        grid = decode_grids(prediction)[1]
        centers, head_sizes = split_boxes(grid.boxes)
        inside = contains_points(regions[:, None], origin[:, None] + centers * extent[:, None])
        fits = (head_sizes * extent[:, None] < 1.25 * size[:, None]).all(-1)
        scores, cells = (grid.logits[..., 1].sigmoid() * inside[..., 0] * fits).max(1, keepdim=True)
        classes = torch.full_like(cells, ANIMAL_HEAD)
        heads = _build_rows(grid, prediction.keypoints, cells, classes)[:, 0]
        heads[:, :4] = (origin.repeat(1, 2) + heads[:, :4] * extent).clamp(0, 1)
        points = heads[:, KEYPOINT_COLUMN:].unflatten(1, (-1, 3))[..., :2]
        points.copy_(origin[:, None] + points * extent[:, None])
        rows[photos, slots] = torch.where(scores > _ANIMAL_SEARCH_SCORE, heads, regions)


@torch.no_grad()
def complete_labels(teacher: nn.Module, store: PhotoStore, start: int, batch_size: int) -> None:
    """Fill in the masks and instances that the photos from index ``start`` lack."""
    label_animal_heads(teacher, store, start, batch_size)
    for first in range(start, store.count, batch_size):
        photos = slice(first, min(first + batch_size, store.count))
        planes, weights = store.planes[photos], store.map_weights[photos]
        prediction = run_network(teacher, planes[:, :3] / 255)
        for index, logits in enumerate((prediction.subject, prediction.text[:, :1])):
            mask = functional.interpolate(logits, planes.shape[2:], mode="bilinear")[:, 0].sigmoid()
            plane, is_given = planes[:, SUBJECT_PLANE + index], weights[:, index] == 1
            plane.copy_(torch.where(is_given[:, None, None], plane, (255 * mask).round().byte()))
            weights[:, index].clamp_(min=_PSEUDO_MAP_WEIGHTS[index])
        detected = [_detect_instances(g, prediction.keypoints) for g in decode_grids(prediction)]
        store.instances[photos] = merge_instances(store.instances[photos], torch.cat(detected, 1))
