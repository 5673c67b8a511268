"""Training, export and evaluation, on tiny data and tiny random models."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import timm
import torch
from PIL import Image, ImageFont
from transformers import Dinov2Config, Dinov2Model

import anyratio
from anyratio import ModelError, UsageError
from anyratio.lab.metrics import FaceScore, MapScore
from anyratio.lab.runs import read_checkpoint
from anyratio.lab.subject import export, teacher, train
from anyratio.lab.subject.canvas import Canvas
from anyratio.lab.subject.corpus import Example, Folders, face_photos, photos_under
from anyratio.lab.subject.losses import face_targets
from anyratio.lab.subject.recipe import Recipe
from anyratio.perception.faces import decode_faces
from tests.support.scenes import load_sample, make_box_mask, make_noise
from tests.support.tiny_diffusion import save_tiny_models


def test_map_and_face_scores_on_known_answers():
    truth = make_box_mask((10, 10), (0, 0, 4, 10)) * np.uint8(255)
    score = MapScore()
    score.add(make_box_mask((10, 10), (0, 0, 2, 10)) * np.uint8(255), truth)
    assert (score.max_f, score.mae) == pytest.approx((1.3 * 0.5 / 0.8, 0.2))
    faces = FaceScore()
    faces.add(np.array([[0, 0, 4, 4], [0, 0, 4, 5], [8, 8, 9, 9.0]]), np.array([[0, 0, 4, 4.0]]))
    assert (faces.precision, faces.recall) == (1 / 3, 1)


def test_training_takes_the_photos_that_a_fit_would(tmp_path):
    for name in ("a.jpg", "a.mask.png", "notes.pdf", ".thumbnails/a.png", "trip/b.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert photos_under(tmp_path) == [tmp_path / "a.jpg", tmp_path / "trip/b.png"]


def test_exporting_leaves_the_runtime_unloaded_until_its_telemetry_is_off():
    code = "import sys, anyratio.lab.subject.export; sys.exit('onnxruntime' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_face_targets_decode_to_the_same_boxes():
    faces = np.array([[0.1, 0.2, 0.4, 0.7], [0.6, 0.1, 0.65, 0.17]], np.float32)
    grid = face_targets(faces, faces[:0], 32)[:5]
    grid[0] = grid[0] * 8 - 5
    assert np.allclose(np.sort(decode_faces(grid, 0.5)[:, :4], 0), np.sort(faces, 0), atol=1e-5)


def test_labels_follow_their_pixels_through_placing_and_mirroring():
    white = Image.fromarray(make_box_mask((100, 100), (20, 30, 50, 70)) * np.uint8(255))
    canvas = Canvas(128)
    face = np.array([[0.2, 0.3, 0.5, 0.7]], np.float32)
    canvas.put(Example(white.convert("RGB"), white, face), (0.1, 0.1, 0.9, 1), (0, 20, 80, 110))
    canvas.mirror()
    assert np.array_equal(canvas.pixels[..., 0], canvas.subject)
    assert np.allclose(
        Image.fromarray(canvas.subject > 127).getbbox(), canvas.faces[0] * 128, atol=1
    )


@pytest.fixture(scope="module")
def setup(tmp_path_factory):
    """Red squares on noise, as a mask set and a face set, with a font and a tiny teacher."""
    root = tmp_path_factory.mktemp("corpus")
    for folder in ("images", "masks", "fonts"):
        (root / folder).mkdir()
    rows = []
    for number in range(27):
        box = (5 + number, 30 - number, 35 + number, 60 - number)
        photo, mask = make_noise((64, 64), number) // 3, make_box_mask((64, 64), box)
        photo[mask] = (250, 20, 20)
        Image.fromarray(photo).save(root / f"images/{number}.png")
        Image.fromarray(mask).save(root / f"masks/{number}.png")
        rows.append(
            {"image": f"images/{number}.png", "split": "train", "faces": [[v / 64 for v in box]]}
        )
    (root / "labels.jsonl").write_text("\n".join(map(json.dumps, rows[:4])))
    (root / "fonts/a.ttf").write_bytes(ImageFont.load_default(10).font_bytes)
    config = Dinov2Config(
        hidden_size=48, num_hidden_layers=1, num_attention_heads=2, image_size=224
    )
    Dinov2Model(config).save_pretrained(root / "teacher")
    recipe = Recipe(
        "test_efficientnet", str(root / "teacher"), steps=60, batch=8, side=64, learning_rate=0.01
    )
    return Folders(root, root), root / "fonts", recipe


@pytest.fixture(scope="module")
def runs(setup, tmp_path_factory):
    """One run straight through, and one interrupted halfway and resumed."""
    folders, fonts, recipe = setup
    straight, resumed = tmp_path_factory.mktemp("straight"), tmp_path_factory.mktemp("resumed")
    create = timm.create_model

    def interrupt(message, *values):
        if values[0] == 30:
            raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            timm, "create_model", lambda name, **o: create(name, **o | {"pretrained": False})
        )
        patch.setattr(train, "_SAVE_EVERY", 30)
        train.train(folders, fonts, straight, recipe)
        shutil.copy(straight / "teacher.pt", resumed)
        with patch.context() as inner, pytest.raises(KeyboardInterrupt):
            inner.setattr(train.log, "info", interrupt)
            train.train(folders, fonts, resumed, recipe)
        train.train(folders, fonts, resumed, recipe)
    return straight, resumed


def test_a_resumed_run_ends_where_an_unbroken_one_does(runs):
    straight, resumed = (read_checkpoint(run, "subject finder")["average"] for run in runs)
    assert all(torch.equal(straight[name], resumed[name]) for name in straight)


def test_a_run_refuses_other_settings(setup, runs):
    with pytest.raises(UsageError, match="other settings"):
        train.train(setup[0], setup[1], runs[0], Recipe())


def test_the_teachers_labels_are_not_laid_on_other_photos(tmp_path, monkeypatch):
    labels = {name: torch.zeros(1, 5, 2, 2) for name in ("masks", "faces", "features")}
    monkeypatch.setattr(teacher, "_teach", lambda *_: labels)

    def complete(*colors):
        pictures = (Image.new("RGB", (8, 8), color) for color in colors)
        examples = [Example(picture, true_mask=True, true_faces=True) for picture in pictures]
        teacher.complete_labels(examples, "", tmp_path / "teacher.pt", 0)

    complete("red")
    complete("red")
    for others in (["blue"], ["red", "blue"]):
        with pytest.raises(UsageError, match="other photos"):
            complete(*others)


@pytest.mark.parametrize(("text", "cause"), [("{", "Expecting"), ("{}", "no 'split'")])
def test_bad_face_labels_are_refused_by_their_cause(tmp_path, text, cause):
    (tmp_path / "labels.jsonl").write_text(text)
    with pytest.raises(UsageError, match=cause):
        face_photos(tmp_path, "train")


def test_trained_weights_export_and_drive_the_command(command, setup, runs, tmp_path):
    photos = setup[0].masks / "images"
    assert command("lab", "export-subject", runs[0], "--photos", photos, "-o", "w").returncode == 0
    assert command("subject", photos / "0.png", "--weights", "w").returncode == 0
    found, truth = (
        np.asarray(Image.open(tmp_path / "subjects/0_subject.png")),
        make_box_mask((64, 64), (5, 30, 35, 60)),
    )
    assert found[truth].mean() > 150 > 80 > found[~truth].mean()


def test_export_fails_if_onnx_disagrees_with_torch(setup, runs, tmp_path, monkeypatch):
    def damage(graph):
        for weight in graph.initializer:
            if len(weight.dims) == 4:
                weight.raw_data = bytes(len(weight.raw_data))

    monkeypatch.setattr(export, "store_as_halves", damage)
    with pytest.raises(ModelError, match="differ"):
        export.export(runs[0], setup[0].masks / "images", tmp_path / "w")
    assert not (tmp_path / "w").exists()


def test_the_sdr_table_gives_the_values_that_geometry_dictates(command, tmp_path):
    for folder in ("photos", "maps"):
        (tmp_path / folder).mkdir()
    Image.fromarray(make_noise((200, 100))).save(tmp_path / "photos/a.png")
    Image.fromarray(make_box_mask((200, 100), (50, 30, 150, 70))).save(tmp_path / "maps/a.png")
    done = command(
        "lab", "sdr", "photos", "--to", "1:2", "--saliency", "maps", "--ablations", "-o", "kept"
    )
    carried = done.stdout.split("\n\n")[1].splitlines()[2:]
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


def test_the_command_paints_by_diffusion_and_says_so(command, tmp_path, monkeypatch):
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
