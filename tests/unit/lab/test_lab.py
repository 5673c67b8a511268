"""Evaluation metrics and lab commands, on tiny data and tiny random models."""

import numpy as np
import pytest
from PIL import Image

import anyratio
from anyratio.lab.metrics import DetectionMetrics, SaliencyMetrics
from tests.support.scenes import load_sample, make_box_mask, make_noise

pytestmark = pytest.mark.torch


def test_saliency_and_detection_metrics_match_known_values():
    ground_truth = make_box_mask((10, 10), (0, 0, 4, 10)) * np.uint8(255)
    score = SaliencyMetrics()
    score.add(make_box_mask((10, 10), (0, 0, 2, 10)) * np.uint8(255), ground_truth)
    assert (score.max_f, score.mae) == pytest.approx((1.3 * 0.5 / 0.8, 0.2))
    faces = DetectionMetrics()
    faces.add(np.array([[0, 0, 4, 4], [0, 0, 4, 5], [8, 8, 9, 9.0]]), np.array([[0, 0, 4, 4.0]]))
    assert (faces.precision, faces.recall) == (1 / 3, 1)


def test_sdr_command_matches_analytic_values(command, tmp_path):
    for directory in ("photos", "maps"):
        (tmp_path / directory).mkdir()
    Image.fromarray(make_noise((200, 100))).save(tmp_path / "photos/a.png")
    Image.fromarray(make_box_mask((200, 100), (50, 30, 150, 70))).save(tmp_path / "maps/a.png")
    process = command(
        "lab", "sdr", "photos", "--to", "1:2", "--saliency", "maps", "--ablations", "-o", "kept"
    )
    carried = process.stdout.split("\n\n")[1].splitlines()[2:]
    sdr = {
        name.strip(): float(value) for _, name, value, _ in (line.split("|") for line in carried)
    }
    expected = {
        "scale": 0.75,
        "centre crop": 0.5,
        "extend": 0,
        "retarget": 0,
        "retarget, paper preset": 0.3,
    }
    assert {name: sdr[name] for name in expected} == pytest.approx(expected, abs=0.02)
    assert len(list((tmp_path / "kept").glob("*/a_1x2.png"))) == len(sdr) == 13


@pytest.mark.torch
def test_fit_command_diffusion_fill_marks_provenance(command, tmp_path, monkeypatch):
    from tests.support.tiny_diffusion import save_tiny_models

    for name, value in save_tiny_models(tmp_path / "models").items():
        monkeypatch.setenv(name, value)
    photo = load_sample("coffee.png").resize((96, 64))
    photo.save(tmp_path / "a.png")
    command("fit", "a.png", "--to", "1:1", "--method", "extend", "--fill", "diffusion")
    written = Image.open(tmp_path / "fitted/a_1x1.png")
    plan = anyratio.make_plan(photo, "1:1", "extend", fill="diffusion")
    assert b"compositeWithTrainedAlgorithmicMedia" in written.info["xmp"]
    assert np.array_equal(written.crop(plan.inner), photo)
    assert np.asarray(written)[plan.invented()].std() > 0
