"""Every cropper's network, loss and export, on tiny random backbones."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import default_collate
from transformers import DPTConfig, DPTForDepthEstimation

from anyratio.lab.cropper import boxes as geometry
from anyratio.lab.cropper import gencrop
from anyratio.lab.cropper.export import graphs_of
from anyratio.lab.cropper.gencrop import boundary_loss, rod_align, with_shape
from anyratio.lab.cropper.models import MODELS, TorchCropper, build
from anyratio.lab.cropper.network import Batch, Planes
from anyratio.lab.cropper.rankers import cut_out
from anyratio.lab.cropper.recipe import Recipe, recipe_for
from anyratio.lab.cropper.unet import largest_region
from anyratio.lab.exporting import write_model
from anyratio.perception.crop_scorer import OnnxCropper
from anyratio.perception.preprocess import make_cropper_input
from tests.support.scenes import make_box_mask, make_noise

pytestmark = pytest.mark.torch

SIDE = 64
LABELS = torch.tensor([[0.05, 0.1, 0.6, 0.7], [0.4, 0.3, 0.95, 0.9]])
SHARES = st.floats(0.05, 1)


@pytest.fixture
def narrow(monkeypatch):
    """GenCrop with fewer cells and a thinner transformer, whose full size takes most of a step."""
    for name, value in (("CELLS", 8), ("_HEADS", 2), ("_FEED_FORWARD", 32)):
        monkeypatch.setattr(gencrop, name, value)


def tiny(model, **changes):
    torch.manual_seed(0)
    recipe = recipe_for(model, **{"backbone": "test_resnet", "side": SIDE} | changes)
    return build(recipe, pretrained=False)


def picture(label):
    """Noise, with a subject in the middle of the label."""
    middle = geometry.onto(torch.tensor([0.3, 0.3, 0.7, 0.7]), label) * torch.tensor([60, 40] * 2)
    mask = make_box_mask((60, 40), middle.int().tolist())
    return make_noise((60, 40)) // 2 + 120 * mask[..., None].astype(np.uint8), mask.astype(
        np.float32
    )


def batch_for(network):
    def one(label):
        layers = make_cropper_input(*picture(label), SIDE, padded=network.padded)
        pairs, votes = label.repeat(1, 2, 1), torch.zeros(1, 2)
        return Batch(torch.tensor(layers), torch.tensor(1.5), label, pairs, votes)

    return default_collate([one(label) for label in LABELS])


@pytest.mark.parametrize("model", MODELS)
def test_each_model_overfits_a_small_batch(model, narrow):
    network = tiny(model)
    batch = batch_for(network)
    network.eval().prepare([batch], fresh=True)
    network.train(model not in {"gencrop", "gencrop-c"})  # their dropout is there to prevent this
    optimiser = torch.optim.Adam(network.parameters())
    for rate in np.linspace(4e-3, 0, 80):
        optimiser.param_groups[0]["lr"] = rate
        optimiser.zero_grad()
        sum(network.losses(batch).values()).backward()
        optimiser.step()
    box, state = network.eval()(batch.layers, batch.ratio)
    if model in {"vfn", "gencrop-r"}:
        part = geometry.onto(torch.tensor([0, 0, 0.5, 0.6]), LABELS)
        rival = part if model == "vfn" else LABELS.flip(0)
        scores = network.score(state, batch.ratio, torch.stack([LABELS, rival], 1))
        assert (scores[:, 0] > scores[:, 1] + 0.5).all()
    else:
        assert geometry.iou(box, LABELS).min() > 0.75


@pytest.mark.parametrize("model", ["gencrop", "gencrop-c", "gencrop-r"])
def test_the_papers_models_export_and_load_like_ours(model, narrow, tmp_path):
    network = tiny(model, extra="edges").eval()
    facts = {"side": SIDE, "padded": network.padded}
    write_model(tmp_path, "cropper", graphs_of(network, SIDE), facts)
    seen = picture(LABELS[1])  # brighter on the right, so it is not mirrored
    ours, theirs = TorchCropper(network, SIDE)(*seen), OnnxCropper(tmp_path)(*seen)
    assert theirs.box == pytest.approx(ours.box, abs=0.005)
    assert theirs.scores(LABELS.numpy()) == pytest.approx(ours.scores(LABELS.numpy()), abs=0.05)


def test_gencrop_has_the_papers_size():
    with torch.device("meta"):
        network = build(Recipe(), pretrained=False)
    assert sum(p.numel() for p in network.parameters()) == pytest.approx(24.93e6, abs=1e4)


@pytest.mark.parametrize("backbone", ["test_vit", "test_convnext", "test_efficientnet"])
def test_any_backbone_serves(backbone):
    network = tiny("gencrop", backbone=backbone, frozen="backbone").eval()
    assert network(*batch_for(network)[:2])[0].shape == (2, 4)


@pytest.mark.parametrize("model", ["composer", "gencrop"])
@pytest.mark.parametrize(("switch", "channels"), [("image", np.s_[:3]), ("subject", np.s_[3:])])
def test_an_input_matters_unless_it_is_switched_off(model, switch, channels):
    for on in (True, False):
        network = tiny(model, **{switch: on}).eval()
        layers, ratio = batch_for(network)[:2]
        changed = layers.clone()
        changed[..., channels] = layers.flip(0)[..., channels]
        assert torch.equal(network(layers, ratio)[1], network(changed, ratio)[1]) != on


def test_the_extra_channels(tmp_path):
    layers = torch.zeros(1, SIDE, SIDE, 4, dtype=torch.uint8)
    layers[:, :, 16:, :3], layers[:, :, 16, :3] = 200, 100
    edges = Planes(Recipe(extra="edges"))(layers)[0, 4]
    assert edges.sum(0).tolist() == [SIDE * (column == 16) for column in range(SIDE)]
    config = DPTConfig(
        hidden_size=8,
        num_hidden_layers=4,
        num_attention_heads=1,
        intermediate_size=8,
        image_size=224,
        backbone_out_indices=[0, 1, 2, 3],
        neck_hidden_sizes=[4] * 4,
        fusion_hidden_size=8,
        initializer_range=0.5,
    )
    torch.manual_seed(1)
    DPTForDepthEstimation(config).save_pretrained(tmp_path)
    depth = Planes(Recipe(extra="depth", depth_model=str(tmp_path), side=SIDE))(layers)[0, 4]
    assert 0 <= depth.min() < depth.max() <= 1


def test_the_boundary_loss_punishes_grazing_only():
    subject, frame = torch.tensor([0.3, 0.3, 0.7, 1]), torch.tensor([0, 0, 1, 1.0])
    label = torch.tensor([0.1, 0.295, 0.9, 0.8])
    # The label itself grazes the top, and the picture ends at the bottom.
    assert boundary_loss(subject, subject, label, frame) == pytest.approx(2 * 0.025 / 4)
    assert boundary_loss(label, subject, label, frame) == 0
    network = tiny("gencrop", boundary_loss=False)
    assert list(network.losses(batch_for(network))) == ["box", "anchors"]


def test_rod_align_sees_only_what_the_box_discards():
    columns = torch.arange(16.0).expand(1, 1, 16, 16)
    left_half, nothing = rod_align(columns, torch.tensor([[[0, 0, 0.5, 1], [2, 2, 2, 2]]]))[:, 0]
    assert np.allclose(nothing, [1.5, 4.5, 7.5, 10.5, 13.5], atol=0.01)
    assert np.allclose(left_half, [0, 0, 4.5, 10.5, 13.5], atol=0.01)


def test_the_unet_halves_its_threshold_and_takes_the_largest_region():
    chances = torch.zeros(10, 10)
    chances[1:4, 2:7], chances[8, 8] = 0.15, 0.2
    box = geometry.compute_mask_bounds(largest_region(chances)[None], torch.zeros(4))
    assert np.allclose(box, [0.2, 0.1, 0.7, 0.4])


def test_gaicds_grid_has_its_published_counts():
    assert geometry.gaicd_grid(torch.tensor([1, 4 / 3, 3 / 2]))[1].sum(1).tolist() == [90, 87, 83]


@given(SHARES, SHARES, SHARES, SHARES, st.floats(0.2, 5))
def test_box_geometry(width, height, x, y, shape):
    box = geometry.placed(torch.tensor([[width, height]]), torch.tensor([x, y]))
    frame = geometry.frame(torch.tensor([shape]))
    assert np.allclose(geometry.inside(geometry.onto(box, frame), frame), box, atol=1e-5)
    assert geometry.coverage(box, 7).mean() == pytest.approx(width * height, abs=1e-5)
    shaped = with_shape(box, torch.tensor([shape]))
    assert torch.div(*geometry.sides(shaped)[0]) == pytest.approx(shape, rel=1e-3)
    assert 0 <= shaped.min() < shaped.max() <= 1 + 1e-6
    line = (torch.arange(64) + 0.5) / 64
    places = torch.stack(torch.meshgrid(line, line, indexing="xy"))[None]
    middle = cut_out(places, box[None]).mean((2, 3))
    assert np.allclose(middle, (box[:, :2] + box[:, 2:]) / 2, atol=0.005)
