"""Augmentation, pseudo-labels, training and export, on tiny data and tiny random models."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import timm
import torch
from PIL import Image, ImageFont

from anyratio import ModelError, OnnxFinder, UsageError
from anyratio.lab.checkpoints import read_checkpoint, write_checkpoint
from anyratio.lab.perception import export, train
from anyratio.lab.perception.adapter import FrozenFinder
from anyratio.lab.perception.adapter_training import export_adapter, train_adapter
from anyratio.lab.perception.augment import augment_batch
from anyratio.lab.perception.config import AdapterConfig, TrainingConfig
from anyratio.lab.perception.datasets import read_datasets
from anyratio.lab.perception.grids import decode_head_grid, split_boxes
from anyratio.lab.perception.labels import (
    CLASS_COLUMN,
    COLUMN_COUNT,
    FULL_FRAME,
    IGNORED,
    KEYPOINT_COLUMN,
    POSITIVE,
    STATE_COLUMN,
    VISIBLE,
    LabeledPhoto,
    make_rows,
)
from anyratio.lab.perception.losses import compute_grid_loss
from anyratio.lab.perception.pseudo_labels import merge_instances
from anyratio.lab.perception.store import MAX_INSTANCES
from anyratio.lab.subject.network import SubjectNet
from anyratio.perception.classes import FACE, HEAD
from anyratio.perception.detection import decode_grid
from tests.support.scenes import make_box_mask, make_noise

pytestmark = pytest.mark.torch

CONFIG = TrainingConfig("test_efficientnet", "test_vit", 24, 8, 64, 0.01)
CPU = torch.device("cpu")


def pad_rows(*tables):
    rows = np.concatenate(tables)
    return torch.tensor(np.pad(rows, ((0, MAX_INSTANCES - len(rows)), (0, 0))))[None]


def test_augment_batch_labels_follow_pixels():
    planes = torch.zeros(64, 5, 64, 64, dtype=torch.uint8)
    planes[:, 3, 16:32, 24:44] = 255
    head = make_rows([24 / 64, 16 / 64, 44 / 64, 32 / 64], HEAD)
    # An upright frontal head: its left eye is on the image's right.
    keypoints = [0.53, 0.42, VISIBLE, 0.6, 0.33, VISIBLE, 0.46, 0.33, VISIBLE]
    head[0, KEYPOINT_COLUMN : KEYPOINT_COLUMN + 9] = keypoints
    torch.manual_seed(0)
    rows, overlays = pad_rows(head).expand(64, -1, -1), torch.zeros(1, 4, 64, 64)
    batch = augment_batch(planes, rows, torch.ones(64, 2), overlays)
    checked_count = 0
    for mask, row in zip(batch.maps[:56, 0], batch.instances[:56, 0], strict=True):
        if row[STATE_COLUMN] == POSITIVE and 0 < row[:4].min() < row[:4].max() < 1:
            centroid = ((mask > 0.5).nonzero().float().mean(0).flip(0) + 0.5) / 32
            assert torch.allclose(centroid, split_boxes(row)[0], atol=0.03)
            nose, left, right = row[KEYPOINT_COLUMN:].reshape(-1, 3)[:3, :2]
            assert torch.stack([left - right, nose - right]).det() > 0
            checked_count += 1
    assert checked_count > 25


def test_grid_loss_optimum_decodes_to_label_at_runtime():
    box = [0.2, 0.3, 0.5, 0.7]
    head = make_rows(box, HEAD)
    head[0, KEYPOINT_COLUMN : KEYPOINT_COLUMN + 3] = 0.3, 0.55, VISIBLE
    grid = torch.zeros(1, 15, 8, 8, requires_grad=True)
    optimizer = torch.optim.Adam([grid], betas=(0.5, 0.9))
    for rate in np.geomspace(0.3, 0.002, 80):
        optimizer.param_groups[0]["lr"] = rate
        optimizer.zero_grad()
        compute_grid_loss(decode_head_grid(grid), pad_rows(head)).backward()
        optimizer.step()
    found = decode_grid(grid[0].detach().numpy(), 2, 0.5)
    np.testing.assert_allclose(found.boxes, [box], atol=0.01)
    np.testing.assert_allclose(found.keypoints[0, 0, :2], [0.3, 0.55], atol=0.01)


def test_grid_loss_ignored_region_gives_no_gradient_to_its_class():
    grid = torch.zeros(1, 15, 8, 8, requires_grad=True)
    rows = pad_rows(make_rows(FULL_FRAME, HEAD, IGNORED))
    compute_grid_loss(decode_head_grid(grid), rows).backward()
    assert not grid.grad[0, 0].any()
    assert grid.grad[0, 1].all()


def test_merge_instances_adds_only_inside_ignored_regions():
    labeled, inside, outside = [0, 0, 0.2, 0.2], [0.3, 0.3, 0.4, 0.4], [0.7, 0.7, 0.9, 0.9]
    given = pad_rows(make_rows(labeled, HEAD), make_rows([0, 0, 0.5, 0.5], HEAD, IGNORED))
    detected = pad_rows(make_rows([labeled, inside, outside], HEAD), make_rows(inside, FACE))
    rows = merge_instances(given, detected)[0]
    assert rows.shape == (MAX_INSTANCES, COLUMN_COUNT)
    kept = rows[rows[:, STATE_COLUMN] > 0, : CLASS_COLUMN + 1]
    np.testing.assert_allclose(kept, [[*labeled, HEAD], [*inside, HEAD]])


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    """Red squares on noise with their masks, and a font."""
    root = tmp_path_factory.mktemp("dataset")
    for name in ("images", "masks", "fonts"):
        (root / name).mkdir()
    for index in range(27):
        mask = make_box_mask((64, 64), (5 + index, 30 - index, 35 + index, 60 - index))
        photo = make_noise((64, 64), index) // 3
        photo[mask] = (250, 20, 20)
        Image.fromarray(photo).save(root / f"images/{index}.png")
        Image.fromarray(mask).save(root / f"masks/{index}.png")
    (root / "fonts/a.ttf").write_bytes(ImageFont.load_default(10).font_bytes)
    return root


@pytest.fixture(scope="module")
def runs(dataset, tmp_path_factory):
    """One uninterrupted run, and a copy of its last periodic checkpoint that was then resumed."""
    complete, resumed = tmp_path_factory.mktemp("complete"), tmp_path_factory.mktemp("resumed")
    photos, create_model = read_datasets({"masks": [dataset]}), timm.create_model

    def write_copies(directory, kind, config, state):
        for target in (directory, resumed) if state["step"] == 20 else (directory,):
            write_checkpoint(target, kind, config, state)

    def create_random_model(name, pretrained=False, **options):
        return create_model(name, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(timm, "create_model", create_random_model)
        patch.setattr(train, "_SAVE_INTERVAL", 20)
        patch.setattr(train, "write_checkpoint", write_copies)
        for directory in (complete, resumed):
            train.train_network(photos, dataset / "fonts", directory, CONFIG, CPU)
    return complete, resumed


@pytest.mark.slow
def test_train_network_resumed_matches_uninterrupted(runs):
    complete, resumed = (read_checkpoint(run, "subject finder")["modules"] for run in runs)
    assert all(torch.equal(complete[name], resumed[name]) for name in complete)


@pytest.mark.slow
def test_train_network_other_settings_are_refused(dataset, runs):
    with pytest.raises(UsageError, match="other settings"):
        train.train_network([], dataset / "fonts", runs[0], replace(CONFIG, seed=1), CPU)


@pytest.mark.slow
def test_export_finder_trained_weights_find_subject(dataset, runs, tmp_path):
    export.export_finder(runs[0], dataset / "images", tmp_path)
    subject = OnnxFinder(tmp_path)(np.asarray(Image.open(dataset / "images/0.png"))).subject
    truth = make_box_mask((64, 64), (5, 30, 35, 60))
    assert subject[truth].mean() > 0.6 > 0.3 > subject[~truth].mean()


@pytest.mark.slow
def test_export_finder_onnx_mismatch_writes_nothing(dataset, runs, tmp_path, monkeypatch):
    def zero_kernels(graph):
        for weight in graph.initializer:
            if len(weight.dims) == 4:
                weight.raw_data = bytes(len(weight.raw_data))

    monkeypatch.setattr(export, "store_weights_as_float16", zero_kernels)
    with pytest.raises(ModelError, match="differ"):
        export.export_finder(runs[0], dataset / "images", tmp_path / "weights")
    assert not (tmp_path / "weights").exists()


@pytest.fixture(scope="module")
def version_1_weights(dataset, tmp_path_factory):
    """The export of a version 1 run whose subject map is 0.75 everywhere."""
    run = tmp_path_factory.mktemp("version_1")
    torch.manual_seed(0)
    weights = SubjectNet("test_efficientnet").state_dict() | {"imitate.bias": torch.zeros(1)}
    weights["subject.0.weight"].zero_()
    weights["subject.0.bias"].fill_(np.log(3))
    recipe = {"backbone": "test_efficientnet", "side": 64}
    torch.save(
        {"version": 1, "recipe": recipe, "average": weights, "step": 1}, run / "checkpoint.pt"
    )
    export.export_finder(run, dataset / "images", run / "weights")
    return run / "weights"


@pytest.mark.slow
def test_export_finder_version_1_run_loads(version_1_weights):
    findings = OnnxFinder(version_1_weights)(make_noise((90, 60)))
    np.testing.assert_allclose(findings.subject, 0.75, atol=1e-3)
    assert findings.detections is None


@pytest.mark.slow
def test_train_adapter_adds_heads_and_keeps_other_outputs(dataset, version_1_weights, tmp_path):
    path, box = dataset / "images/0.png", np.array([5, 30, 35, 60]) / 64
    photos, finder = (
        [LabeledPhoto(path, "heads", make_rows(box, HEAD))],
        FrozenFinder(version_1_weights),
    )
    train_adapter(photos, finder, tmp_path, AdapterConfig(90, 6, 0.01))
    export_adapter(finder, tmp_path, [path], tmp_path / "first")
    # A finder that has an adapter can take another in its place.
    export_adapter(FrozenFinder(tmp_path / "first"), tmp_path, [path], tmp_path / "second")
    rgb = np.asarray(Image.open(path))
    before, after = (
        OnnxFinder(weights)(rgb) for weights in (version_1_weights, tmp_path / "second")
    )
    np.testing.assert_allclose(after.text, before.text, atol=1e-5)
    assert after.detections.labels[0] == "head"
    np.testing.assert_allclose(after.detections.boxes[0], box, atol=0.15)


@pytest.mark.slow
def test_export_import_leaves_onnxruntime_unloaded():
    code = "import sys, anyratio.lab.perception.export; sys.exit('onnxruntime' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
