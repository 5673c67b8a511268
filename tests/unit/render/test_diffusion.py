"""The diffusion painter, through the real pipeline and loading code on tiny random models."""

import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from diffusers import AutoencoderKL, ControlNetModel, UNet2DConditionModel
from safetensors.torch import load_file, save_file

from anyratio.core.errors import ModelError, UsageError
from anyratio.core.protocols import PaintJob
from anyratio.render.diffusion import DiffusionPainter, paint
from tests.support.tiny_diffusion import save_tiny_models

pytestmark = pytest.mark.torch


@pytest.fixture(scope="module")
def variables(tmp_path_factory):
    return save_tiny_models(tmp_path_factory.mktemp("models"))


@pytest.fixture(autouse=True)
def painter(variables, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    return DiffusionPainter.from_environment()


def ramp(height, width):
    across, down = np.meshgrid(np.linspace(60, 180, width), np.linspace(80, 160, height))
    return np.dstack([across, down, np.full_like(down, 120)]).round().astype(np.uint8)


def job_for(photo=None, margin=128, seed=1):
    """The photo with its last ``margin`` columns missing. By default, at the working size."""
    canvas = ramp(64, 512) if photo is None else photo.copy()
    height, width = canvas.shape[:2]
    inner = (0, 0, width - margin, height)
    hole = np.zeros((height, width), bool)
    hole[:, inner[2] :] = True
    canvas[hole] = 0
    reference = canvas[:64, : min(inner[2], 64), :3].copy()
    return PaintJob(canvas, hole, np.zeros_like(hole), inner, reference, seed)


def spy(monkeypatch, owner, method):
    """Record each call's arguments and result, and let it through."""
    calls, original = [], getattr(owner, method)

    def recording(*args, **kwargs):
        result = original(*args, **kwargs)
        calls.append((args, kwargs, result))
        return result

    monkeypatch.setattr(owner, method, recording)
    return calls


def with_weights(folder, copy, weights_file, prefix, value):
    """A copy of a model in which every tensor named ``prefix...`` holds ``value``."""
    shutil.copytree(folder, copy)
    tensors = load_file(folder / weights_file)
    changed = {k: torch.full_like(v, value) for k, v in tensors.items() if k.startswith(prefix)}
    assert changed
    save_file(tensors | changed, copy / weights_file, metadata={"format": "pt"})
    return copy


def difference(one, other):
    return np.abs(one.astype(int) - other)


@pytest.mark.parametrize(
    ("shape", "margin", "working_shape"),
    [
        ((150, 1200), 500, (64, 512)),
        ((1200, 150), 40, (512, 64)),
        ((201, 997), 333, (104, 512)),
        ((1, 3), 1, (168, 512)),
        ((2, 3000), 1, (64, 512)),
    ],
)
def test_paints_at_512_and_changes_only_the_hole(monkeypatch, shape, margin, working_shape):
    encoded = spy(monkeypatch, AutoencoderKL, "encode")
    photo = ramp(*shape)
    job = job_for(photo, margin)
    painted = paint(job)
    assert encoded[0][0][1].shape[2:] == working_shape
    assert np.array_equal(painted[~job.hole], photo[~job.hole])
    assert painted[job.hole].mean() > 60


def test_the_network_repaints_the_hole_and_thin_scars_and_holds_the_rest(monkeypatch):
    sampled = []
    decoded = spy(monkeypatch, AutoencoderKL, "decode")
    # Without the encoder's own noise, the seed reaches only the cells that are repainted.
    encoded = AutoencoderKL.encode

    def without_noise(*args, **kwargs):
        output = encoded(*args, **kwargs)
        output.latent_dist.std.zero_()
        return output

    monkeypatch.setattr(AutoencoderKL, "encode", without_noise)
    for seed in (1, 2):
        job = job_for(ramp(512, 4096), margin=1000, seed=seed)
        job.hole[:, 10 * 64 + 30] = True  # an eighth of a working pixel, in the middle of cell 10
        paint(job)
        sampled.append(decoded[-1][0][1])
    repainted = (sampled[0] != sampled[1]).any(dim=1)[0]
    for row in repainted:
        assert row.nonzero().flatten().tolist() == [10, *range(48, 64)]


def test_the_controlnet_sees_the_photo_with_its_hole_marked(monkeypatch):
    calls = spy(monkeypatch, ControlNetModel, "forward")
    job = job_for(margin=125)
    paint(job)
    control = calls[0][1]["controlnet_cond"][0].permute(1, 2, 0).numpy()
    assert (control[job.hole] == -1).all()
    np.testing.assert_allclose(control[~job.hole], job.canvas[~job.hole] / 255, atol=1e-6)


def test_the_control_image_shapes_the_painting(painter, tmp_path):
    blind = with_weights(
        Path(painter.controlnet),
        tmp_path / "blind",
        "diffusion_pytorch_model.safetensors",
        "controlnet_cond_embedding.conv_in.weight",
        0,
    )
    assert difference(replace(painter, controlnet=blind)(job_for()), paint(job_for())).max() > 5


def test_the_reference_shapes_the_painting():
    job = job_for()
    other = replace(job_for(), reference=255 - job.reference)
    assert difference(paint(job), paint(other)).max() > 5


def test_the_seed_alone_decides_even_when_threads_share_the_models():
    with ThreadPoolExecutor(3) as threads:
        first, again, other = threads.map(paint, [job_for(seed=seed) for seed in (1, 1, 2)])
    assert np.array_equal(first, again)
    assert difference(first, other).max() > 5


def test_models_load_once_for_all_painters_that_name_them(painter, monkeypatch):
    paint(job_for())
    loads = spy(monkeypatch, ControlNetModel, "from_pretrained")
    passes = spy(monkeypatch, UNet2DConditionModel, "forward")
    pickle.loads(pickle.dumps(replace(painter, steps=1)))(job_for())
    assert not loads
    assert len(passes) == 1


def test_a_color_shift_leaves_no_step_at_the_join(monkeypatch):
    def true_scene_but_tinted(self, start, hole, reference, seed):
        tint = np.linspace(-25, 25, hole.shape[0])[:, None, None] + (20, -15, 10)
        return ((ramp(*hole.shape) + tint) / 255).astype(np.float32)

    monkeypatch.setattr(DiffusionPainter, "_generate", true_scene_but_tinted)
    photo = ramp(900, 1500)
    painted = paint(job_for(photo, margin=401))
    assert difference(painted[:, -401], painted[:, -402]).max() <= 2
    assert difference(painted, photo).mean(axis=0)[-1].max() < 15


def test_margins_continue_the_alpha_of_the_edge_and_scars_keep_theirs():
    photo = np.dstack([ramp(128, 1024), np.full((128, 1024), 255, np.uint8)])
    photo[64:, :, 3] = 0
    photo[:, 101, 3] = 77
    job = job_for(photo, margin=200)
    job.hole[:, 100:104] = True
    painted = paint(job)
    assert np.array_equal(painted[~job.hole], photo[~job.hole])
    assert np.array_equal(painted[:, :824, 3], photo[:, :824, 3])
    assert (painted[:40, 824:828, 3] == 255).all()
    assert (painted[-40:, 824:828, 3] == 0).all()


def test_colors_hidden_by_transparency_or_the_hole_do_not_matter():
    def painted_over(hidden):
        photo = np.dstack([ramp(128, 1024), np.full((128, 1024), 255, np.uint8)])
        photo[63:] = (hidden, hidden, hidden, 0)
        photo[:, 101:111, :3] = hidden
        job = job_for(photo, margin=200)
        job.hole[:, 101:111] = True
        return paint(replace(job, reference=ramp(8, 8)))[job.hole]

    assert np.array_equal(painted_over(0), painted_over(255))


def test_nothing_to_paint_needs_no_model(tmp_path):
    painter = DiffusionPainter(model=tmp_path / "absent")
    assert np.array_equal(painter(job_for(margin=0)), ramp(64, 512))


@pytest.mark.parametrize("part", ["model", "controlnet", "adapter"])
@pytest.mark.parametrize("folder", ["absent", "empty"])
def test_a_missing_model_is_named(painter, tmp_path, part, folder):
    (tmp_path / "empty").mkdir()
    with pytest.raises(ModelError, match="cannot load") as caught:
        replace(painter, **{part: tmp_path / folder})(job_for())
    assert str(tmp_path / folder) in str(caught.value)


def test_an_unknown_device_is_named(painter):
    with pytest.raises(ModelError, match="device 'abacus'"):
        replace(painter, device="abacus")(job_for())


@pytest.mark.parametrize(
    ("weights_file", "prefix", "value", "cause"),
    [
        ("safety_checker/model.safetensors", "concept_embeds_weights", -2, "safety checker"),
        ("unet/diffusion_pytorch_model.safetensors", "conv_out.bias", float("nan"), "NaN"),
    ],
)
@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")
def test_a_blank_picture_is_an_error(painter, tmp_path, weights_file, prefix, value, cause):
    model = with_weights(Path(painter.model), tmp_path / "model", weights_file, prefix, value)
    job = job_for()
    with pytest.raises(ModelError, match=cause):
        replace(painter, model=model)(job)
    assert np.array_equal(job.canvas, job_for().canvas)


def exhaust_cuda(*args, **kwargs):
    raise torch.OutOfMemoryError("CUDA out of memory.")


@pytest.mark.parametrize(
    "exhaust",
    [exhaust_cuda, lambda *_, **__: torch.empty(2**60), lambda *_, **__: bytearray(2**60)],
    ids=["cuda", "torch on the cpu", "python"],
)
def test_exhausted_memory_is_an_error_and_the_painter_recovers(monkeypatch, exhaust):
    with monkeypatch.context() as patch:
        patch.setattr(UNet2DConditionModel, "forward", exhaust)
        with pytest.raises(ModelError, match="out of memory; use fewer workers"):
            paint(job_for())
    assert paint(job_for())[:, -1].any()


def test_a_missing_extra_gives_the_install_command(painter, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "diffusers", None)
    with pytest.raises(ModelError, match=r'pip install "\.\[diffusion\]"'):
        replace(painter, model=tmp_path)(job_for())


@pytest.mark.parametrize(("name", "value"), [("STEPS", "0"), ("STEPS", "ten"), ("DTYPE", "int8")])
def test_a_bad_setting_is_a_usage_error(monkeypatch, name, value):
    monkeypatch.setenv(f"ANYRATIO_DIFFUSION_{name}", value)
    with pytest.raises(UsageError, match=f"{name.lower()}.*{value}"):
        paint(job_for())


def test_importing_and_configuring_load_no_torch():
    script = (
        "import sys; from anyratio.render.diffusion import DiffusionPainter;"
        "assert DiffusionPainter.from_environment().generative; assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
