"""From a folder of photos to weights that `fit` uses, on tiny data and tiny random backbones."""

import json
import re
import shlex
import shutil
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image

import anyratio
from anyratio import ModelError, UsageError
from anyratio.cli import app
from anyratio.lab.cropper import export, train
from anyratio.lab.cropper.examples import Example, as_boxes
from anyratio.lab.cropper.leak import gains
from anyratio.lab.cropper.recipe import recipe_for
from anyratio.lab.cropper.rules import toward_subject
from anyratio.lab.cropper.samples import Labelled, Outpainted, Samples
from anyratio.lab.factory.dataset import by_photo, read_canvases
from anyratio.lab.runs import read_checkpoint
from anyratio.perception.crop_scorer import OnnxCropper
from tests.support.paths import ROOT
from tests.support.scenes import make_box_mask, make_noise

pytestmark = pytest.mark.torch

TINY = {"backbone": "test_resnet", "pretrained": False, "side": 64, "epochs": 2, "batch": 4}
RECIPE = recipe_for("composer", **TINY)
TOP = [0.15, 0, 0.85, 0.5]


@pytest.fixture(scope="module")
def canvases(tmp_path_factory):
    """A training set whose paint is black, so that its border could not be plainer."""
    folder, rng = tmp_path_factory.mktemp("canvases"), np.random.default_rng(0)
    (folder / "dataset.json").write_text('{"version": 1, "recipe": {}}')
    for number, split in enumerate(["train"] * 6 + ["val"] * 2 + ["test"] * 2):
        x, y = rng.integers(10, 30, 2).tolist()
        label, subject = [x, y, x + 45, y + 30], [x + 10, y + 10, x + 25, y + 25]
        photo = np.full((96, 96, 3), 200, np.uint8) * make_box_mask((96, 96), label)[..., None]
        Image.fromarray(photo).save(folder / f"{number}_0.jpg", quality=100)
        Image.fromarray(make_box_mask((96, 96), subject)).save(folder / f"{number}_0.mask.png")
        rejected = {} if number else {"extra-subject": "a second one"}
        canvas = {"size": [96, 96], "label": label, "subject": subject, "rejected": rejected}
        record = {
            "version": 1,
            "photo": str(number),
            "source": f"{number}.jpg",
            "fingerprint": rng.bytes(8).hex(),
            "split": split,
            "class": "cat" if number % 2 else "dog",
            "caption": "",
            "rejected": {},
            "canvases": [canvas | {"digest": str(number)}],
        }
        (folder / f"{number}.canvases.json").write_text(json.dumps(record))
    return folder


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    """Photos whose owner always wants the top. The test row's photo does not exist."""
    folder = tmp_path_factory.mktemp("labelled")
    rows = [{"image": "absent.png", "split": "test", "crops": [TOP]}]
    for number in range(5):
        Image.fromarray(make_noise((80, 60), number)).save(folder / f"{number}.png")
        pair = {"a": TOP, "b": [0, 0, 1, 1], "votes": [5, 0]}
        rows.append({"image": f"{number}.png", "crops": [TOP], "pairs": [pair]})
    (folder / "labels.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return folder


@pytest.fixture(scope="module")
def run(canvases, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    train.train(canvases, folder, RECIPE)
    return folder


def bright_box(rgb):
    height, width = rgb.shape[:2]
    return np.divide(Image.fromarray(rgb[..., 1] > 100).getbbox(), (width, height) * 2)


def test_labels_follow_their_pixels_through_every_augmentation(canvases, tmp_path):
    sources = [Outpainted(group, (0.5, 1)) for group in by_photo(read_canvases(canvases))]
    box = [0.2, 0.3, 0.7, 0.9]
    Image.fromarray(make_box_mask((100, 100), (20, 30, 70, 90))).save(tmp_path / "a.png")
    pairs = as_boxes([box, box])[None]
    example = Example(tmp_path / "a.png", as_boxes(box), pairs=pairs, votes=np.ones((1, 2)))
    sources += [Labelled(example, trimmed=True)] * 6
    samples = Samples(sources, replace(RECIPE, augment=1), 1, padded=False)
    for sample in (samples[index] for index in range(len(samples))):
        gray = sample.layers[..., :3].float().mean(-1, keepdim=True).expand(-1, -1, 3)
        found = bright_box((gray * 200 / gray.max()).numpy())
        assert found == pytest.approx(sample.label, abs=0.05)
        assert np.allclose(sample.pairs, sample.label)


def test_a_resumed_run_ends_where_an_unbroken_one_does(canvases, run, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(train, "write_curves", interrupt)
        train.train(canvases, tmp_path, RECIPE)
    train.train(canvases, tmp_path, RECIPE)
    straight, resumed = (
        read_checkpoint(folder, "cropper")["network"] for folder in (run, tmp_path)
    )
    assert all(torch.equal(straight[name], resumed[name]) for name in straight)
    curves = (run / "curves.csv").read_text()
    assert curves == (tmp_path / "curves.csv").read_text() and len(curves.splitlines()) == 3
    assert np.asarray(Image.open(run / "curves.png")).std() > 0


@pytest.mark.parametrize(
    ("changes", "count"),
    [
        ({}, 5),
        ({"without_filters": ("extra-subject",)}, 6),
        ({"classes": ("dog",)}, 2),
        ({"photos": 3}, 3),
    ],
)
def test_the_data_switches_choose_the_photos(canvases, changes, count):
    assert len(train.read_sources(canvases, replace(RECIPE, **changes))[0]) == count


@pytest.mark.parametrize("model", ["gencrop", "unet", "vfn"])
def test_one_trainer_serves_the_papers_models(canvases, labelled, tmp_path, model):
    train.train(canvases, tmp_path, recipe_for(model, **TINY), choose_on=labelled)
    saved = read_checkpoint(tmp_path, "cropper")
    merit = [row.get("real IoU", -row["real loss"]) for row in saved["history"]]
    assert saved["epoch"] == 1 + np.argmax(merit)


def test_mistaken_calls_name_their_cause(canvases, labelled, run, tmp_path):
    for cause, data, out, recipe, options in (
        ("other settings", canvases, run, replace(RECIPE, seed=1), {}),
        ("other folders", labelled, run, RECIPE, {}),
        ("no labels found", run, tmp_path, RECIPE, {}),
        ("no canvas", canvases, tmp_path, replace(RECIPE, classes=("owl",)), {}),
        ("unknown filter", canvases, tmp_path, replace(RECIPE, without_filters=("x",)), {}),
        ("cannot make the backbone", canvases, tmp_path, replace(RECIPE, backbone="x"), {}),
        ("cannot use the device", canvases, tmp_path, RECIPE, {"machine": train.Machine("x")}),
        ("differ", canvases, tmp_path, replace(RECIPE, image=False), {"start_from": run}),
        ("none is left", labelled, tmp_path, replace(RECIPE, hold_out=1), {}),
    ):
        with pytest.raises(UsageError, match=cause):
            train.train(data, out, recipe, **options)
    (tmp_path / "checkpoint.pt").write_bytes((run / "checkpoint.pt").read_bytes()[:5000])
    with pytest.raises(UsageError, match="damaged"):
        train.train(canvases, tmp_path, RECIPE)


def test_export_fails_if_onnx_disagrees_with_torch(run, labelled, tmp_path, monkeypatch):
    def damage(graph):
        for weight in graph.initializer:
            if weight.name.endswith(".weight"):
                weight.raw_data = bytes(len(weight.raw_data))

    monkeypatch.setattr(export, "store_as_halves", damage)
    with pytest.raises(ModelError, match="differ"):
        export.export(run, labelled, tmp_path / "w")
    assert not (tmp_path / "w").exists()


def test_the_walk_through_teaches_fit_a_users_taste(canvases, labelled, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(canvases, "canvases")
    for name in ("my-crops", "good-photos", "photos"):
        shutil.copytree(labelled, name)
    page = (ROOT / "docs/cropper.md").read_text()
    section = page.split("## Train your own")[1].split("\n## ")[0]
    tiny = ["--backbone", "test_resnet", "--no-pretrained", "--side", "64"]
    for line in re.findall(r"^anyratio (lab \w+-cropper .*)", section.replace("\\\n", ""), re.M):
        words = shlex.split(line)
        if "--start-from" in words:
            words += ["--epochs", "25"]
        app(words + tiny * ("train-cropper" in words), standalone_mode=False)
    scene = anyratio.analyse("photos/0.png", cropper=OnnxCropper("my-cropper"))
    assert scene.composition.box == pytest.approx(TOP, abs=0.1)
    assert json.loads(Path("my-cropper/model.json").read_text())["data"] == ["canvases", "my-crops"]


def test_the_leak_test_exposes_a_border_finder(canvases):
    def cheat(rgb, subject):
        return SimpleNamespace(box=bright_box(rgb))

    table = gains(canvases, toward_subject, {"cheat": cheat, "honest": toward_subject}, (1, 1))
    assert len(table["cheat"]["IoU"]) == 4
    assert np.mean(table["cheat"]["Gain over blind"]) > 0.25
    assert not any(table["honest"]["Gain over blind"])
