"""The factory's pretrained parts, through the real library classes with tiny random weights."""

import io
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers as hf
from diffusers import AutoencoderKL, UNet2DConditionModel
from PIL import Image

from anyratio.core.errors import ModelError, UsageError
from anyratio.core.geometry import Box
from anyratio.core.protocols import PaintJob
from anyratio.lab.factory import dataset, make, models, quality
from anyratio.lab.factory.recipe import QualityRecipe, Recipe
from tests.support.paths import ROOT
from tests.support.scenes import load_sample, make_box_mask, make_noise
from tests.support.tiny_diffusion import save_tiny_inpainter
from tests.unit.render.test_diffusion import spy

pytestmark = pytest.mark.torch

STORED = ROOT / "tests" / "data" / "training-set-1"
SMALL = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}


def save_captioner(folder):
    words = [f"Ġ{a}{b}" for a in "abcd" for b in "abcd"]
    vocabulary = {token: n for n, token in enumerate(["<s>", "<pad>", "</s>", *words])}
    tokenizer = hf.GPT2Tokenizer(
        vocabulary, [], bos_token="<s>", eos_token="</s>", unk_token="</s>", pad_token="<pad>"
    )
    processor = hf.Blip2Processor(hf.BlipImageProcessor(size=16), tokenizer, num_query_tokens=2)
    config = hf.Blip2Config(
        vision_config={**SMALL, "intermediate_size": 16, "image_size": 16, "patch_size": 8},
        qformer_config={**SMALL, "intermediate_size": 16, "vocab_size": 8},
        text_config=hf.OPTConfig(**SMALL, ffn_dim=16, vocab_size=len(tokenizer)).to_dict(),
        num_query_tokens=2,
        image_token_index=tokenizer.convert_tokens_to_ids("<image>"),
    )
    model = hf.Blip2ForConditionalGeneration(config)
    for weight in model.parameters():  # the usual start is too faint for the picture to matter
        if weight.ndim > 1:
            torch.nn.init.normal_(weight, std=0.5)
    model.get_input_embeddings().weight.data[tokenizer.all_special_ids] = 0  # so it says words
    model.save_pretrained(folder)
    processor.save_pretrained(folder)


def save_detector(folder):
    """It always sees one cat, from 1/4 to 3/4 across and from 1/10 to 7/10 down."""
    backbone = hf.ResNetConfig(
        embedding_size=8, hidden_sizes=[8] * 4, depths=[1] * 4, out_features=["stage4"]
    )
    layers = {f"{part}_layers": 1 for part in ("encoder", "decoder")}
    config = hf.DetrConfig(
        backbone_config=backbone, d_model=16, num_queries=1, id2label={0: "dog", 1: "cat"}, **layers
    )
    model = hf.DetrForObjectDetection(config).requires_grad_(False)
    for layer, bias in (
        (model.class_labels_classifier, torch.tensor([0.0, 5, 0])),
        (model.bbox_predictor.layers[-1], torch.tensor([0.5, 0.4, 0.5, 0.6]).logit()),
    ):
        layer.weight.zero_()
        layer.bias.copy_(bias)
    model.save_pretrained(folder)
    hf.DetrImageProcessor().save_pretrained(folder)


@pytest.fixture(scope="module")
def recipe(tmp_path_factory):
    savers = {
        "captioner": save_captioner,
        "detector": save_detector,
        "inpainter": save_tiny_inpainter,
    }
    folders = {name: tmp_path_factory.mktemp(name) for name in savers}
    for name, save in savers.items():
        torch.manual_seed(0)
        save(folders[name])
    sources = {name: str(folder) for name, folder in folders.items()}
    return Recipe(side=64, canvases=1, steps=2, painter="diffusion", disguise=False, **sources)


@pytest.fixture
def photo(tmp_path):
    (tmp_path / "photos").mkdir()
    load_sample("astronaut.png").resize((128, 128)).save(tmp_path / "photos/a.png")
    return tmp_path / "photos/a.png"


def test_detections_are_named_and_in_the_pictures_pixels(recipe):
    assert models.Detr(recipe.detector, 64)(make_noise((200, 100))) == [((50, 10, 150, 70), "cat")]


def test_an_unknown_class_is_refused_with_the_choices(recipe, tmp_path):
    with pytest.raises(UsageError, match="no class 'cta'; it has cat, dog"):
        make.job_for(replace(recipe, classes=("cta",)), tmp_path)


def test_the_caption_depends_on_the_picture_alone(recipe):
    captioner = models.Blip2(recipe.captioner, "cpu")
    dark, again, light = (captioner(np.full((20, 30, 3), v, np.uint8)) for v in (0, 0, 255))
    assert dark == again != light and dark == dark.strip() and "<" not in dark


def test_the_caption_and_the_seed_steer_the_painting_and_nothing_is_pasted_back(recipe):
    label = Box(8, 16, 40, 40)
    hole = ~make_box_mask((64, 64), label)
    canvas = make_noise((64, 64)) * ~hole[..., None]
    job = PaintJob(canvas, hole, np.zeros_like(hole), label, canvas, 1)
    paint = models.StableDiffusion(recipe.inpainter, 2, "cpu")
    painted = paint(job, "a cat")
    assert np.array_equal(painted, paint(job, "a cat"))
    assert not np.array_equal(painted, paint(job, "a dog"))
    assert not np.array_equal(painted, paint(replace(job, seed=2), "a cat"))
    assert not np.array_equal(painted[label.slices], canvas[label.slices])


def test_the_papers_route_paints_outside_the_label_from_the_caption(recipe, photo, monkeypatch):
    texts = spy(monkeypatch, hf.CLIPTextModel, "forward")
    pictures = spy(monkeypatch, AutoencoderKL, "encode")
    passes = spy(monkeypatch, UNet2DConditionModel, "forward")
    job = make.job_for(replace(recipe, classes=("cat",)), photo.parent, device="cpu")
    files = job(photo).outputs[0].files
    record = json.loads(files[dataset.RECORD_ENDING])
    assert record["class"] == "cat" and Image.open(io.BytesIO(files["_0.jpg"])).size == (64, 64)

    outside = ~make_box_mask((64, 64), record["canvases"][0]["label"])
    assert np.array_equal(passes[0][0][1][0, 4], outside[::8, ::8])  # the UNet's mask channel
    assert np.array_equal(pictures[-1][0][1][0].numpy().any(axis=0), ~outside)
    tokenizer = hf.CLIPTokenizer.from_pretrained(Path(recipe.inpainter, "tokenizer"))
    prompt, negative = (tokenizer.decode(call[0][1][0], skip_special_tokens=True) for call in texts)
    assert prompt and record["caption"].startswith(prompt)
    assert negative.startswith("unrealistic")


def test_a_model_that_cannot_load_stops_the_run(recipe, photo, tmp_path):
    shutil.copy(photo, photo.with_name("b.png"))
    broken = replace(recipe, captioner=str(tmp_path / "absent"), keep_rejected=True)
    with pytest.raises(ModelError, match=r"no folder .*absent"):
        make.make(make.job_for(broken, photo.parent), tmp_path / "set", 1)
    # Nothing was painted, so the folder takes the corrected options.
    make.make(make.job_for(replace(recipe, painter="patch"), photo.parent), tmp_path / "set", 1)
    assert dataset.read_recipe(tmp_path / "set")["painter"] == "patch"


QUICK = QualityRecipe(
    backbone="test_resnet", pretrained=False, side=32, epochs=6, batch=8, learning_rate=3e-3
)


def canvas(seed, *, bad):
    """The bad ones are a picture in a white frame."""
    pixels = make_noise((32, 32), seed) // 2
    if bad:
        pixels[~make_box_mask((32, 32), (6, 6, 26, 26))] = 255
    return Image.fromarray(pixels)


@pytest.fixture
def labelled(tmp_path):
    for index, name in enumerate(("good", "bad")):
        (tmp_path / name).mkdir()
        for number in range(30):
            canvas(number, bad=index).save(tmp_path / name / f"{number}_{index}.jpg")
    return tmp_path / "good", tmp_path / "bad"


def test_the_quality_classifier_learns_and_filters_a_set(labelled, tmp_path):
    held_out = quality.train(*labelled, tmp_path / "run", QUICK, "cpu")
    assert 0 < held_out.bad == held_out.rejected == held_out.rightly_rejected
    assert held_out.canvases == 2 * held_out.bad < 30  # a photo's two canvases stay together

    folder = shutil.copytree(STORED, tmp_path / "set")
    for each in dataset.read_canvases(folder, filters=()):
        canvas(99, bad=each.image.stem == "b_0").save(each.image)
    quality.Classifier(tmp_path / "run", "cpu").score(folder)
    kept = dataset.read_canvases(folder, filters=["quality"])
    assert [each.image.stem for each in kept] == ["a_0", "a_1", "a_2", "c_0"]


def test_quality_training_resumes_to_the_same_weights(labelled, tmp_path, monkeypatch):
    recipe = replace(QUICK, epochs=2)
    quality.train(*labelled, tmp_path / "unbroken", recipe, "cpu")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(quality.log, "info", lambda *_: 1 / 0)  # just after the first epoch
        quality.train(*labelled, tmp_path / "broken", recipe, "cpu")
    quality.train(*labelled, tmp_path / "broken", recipe, "cpu")
    first, second = (torch.load(tmp_path / run / "checkpoint.pt") for run in ("unbroken", "broken"))
    torch.testing.assert_close(first["network"], second["network"], rtol=0, atol=0)
    with pytest.raises(UsageError, match="other canvases"):
        quality.train(*labelled[::-1], tmp_path / "broken", recipe, "cpu")
