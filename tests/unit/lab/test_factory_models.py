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
from anyratio.lab.factory.recipe import QualityConfig, Recipe
from tests.support.paths import ROOT
from tests.support.scenes import load_sample, make_box_mask, make_noise
from tests.support.tiny_diffusion import save_tiny_inpainter
from tests.unit.render.test_diffusion import record_calls

pytestmark = [pytest.mark.torch, pytest.mark.slow]

SAMPLE_SET = ROOT / "tests" / "data" / "training-set-1"
TINY_LAYERS = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}


def save_captioner(directory):
    words = [f"Ġ{a}{b}" for a in "abcd" for b in "abcd"]
    vocabulary = {token: n for n, token in enumerate(["<s>", "<pad>", "</s>", *words])}
    tokenizer = hf.GPT2Tokenizer(
        vocabulary, [], bos_token="<s>", eos_token="</s>", unk_token="</s>", pad_token="<pad>"
    )
    processor = hf.Blip2Processor(hf.BlipImageProcessor(size=16), tokenizer, num_query_tokens=2)
    config = hf.Blip2Config(
        vision_config={**TINY_LAYERS, "intermediate_size": 16, "image_size": 16, "patch_size": 8},
        qformer_config={**TINY_LAYERS, "intermediate_size": 16, "vocab_size": 8},
        text_config=hf.OPTConfig(**TINY_LAYERS, ffn_dim=16, vocab_size=len(tokenizer)).to_dict(),
        num_query_tokens=2,
        image_token_index=tokenizer.convert_tokens_to_ids("<image>"),
    )
    model = hf.Blip2ForConditionalGeneration(config)
    for weight in model.parameters():  # default initialization is too small for the image to matter
        if weight.ndim > 1:
            torch.nn.init.normal_(weight, std=0.5)
    model.get_input_embeddings().weight.data[tokenizer.all_special_ids] = 0  # so it says words
    model.save_pretrained(directory)
    processor.save_pretrained(directory)


def save_detector(directory):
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
    model.save_pretrained(directory)
    hf.DetrImageProcessor().save_pretrained(directory)


@pytest.fixture(scope="module")
def recipe(tmp_path_factory):
    savers = {
        "captioner": save_captioner,
        "detector": save_detector,
        "inpainter": save_tiny_inpainter,
    }
    directories = {name: tmp_path_factory.mktemp(name) for name in savers}
    for name, save in savers.items():
        torch.manual_seed(0)
        save(directories[name])
    sources = {name: str(directory) for name, directory in directories.items()}
    return Recipe(side=64, canvases=1, steps=2, painter="diffusion", disguise=False, **sources)


@pytest.fixture
def photo(tmp_path):
    (tmp_path / "photos").mkdir()
    load_sample("astronaut.png").resize((128, 128)).save(tmp_path / "photos/a.png")
    return tmp_path / "photos/a.png"


def test_detr_returns_named_boxes_in_pixels(recipe):
    assert models.Detr(recipe.detector, 64)(make_noise((200, 100))) == [((50, 10, 150, 70), "cat")]


def test_create_job_unknown_class_lists_choices(recipe, tmp_path):
    with pytest.raises(UsageError, match="no class 'cta'; it has cat, dog"):
        make.create_job(replace(recipe, classes=("cta",)), tmp_path)


def test_captioner_depends_only_on_image(recipe):
    captioner = models.Blip2(recipe.captioner, "cpu")
    dark, again, light = (captioner(np.full((20, 30, 3), v, np.uint8)) for v in (0, 0, 255))
    assert dark == again != light and dark == dark.strip() and "<" not in dark


def test_outpainter_depends_on_caption_and_seed(recipe):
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


def test_job_diffusion_receives_mask_and_caption(recipe, photo, monkeypatch):
    texts = record_calls(monkeypatch, hf.CLIPTextModel, "forward")
    images = record_calls(monkeypatch, AutoencoderKL, "encode")
    passes = record_calls(monkeypatch, UNet2DConditionModel, "forward")
    job = make.create_job(replace(recipe, classes=("cat",)), photo.parent, device="cpu")
    files = job(photo).outputs[0].files
    record = json.loads(files[dataset.RECORD_SUFFIX])
    assert record["class"] == "cat" and Image.open(io.BytesIO(files["_0.jpg"])).size == (64, 64)

    outside = ~make_box_mask((64, 64), record["canvases"][0]["label"])
    assert np.array_equal(passes[0][0][1][0, 4], outside[::8, ::8])  # the UNet's mask channel
    assert np.array_equal(images[-1][0][1][0].numpy().any(axis=0), ~outside)
    tokenizer = hf.CLIPTokenizer.from_pretrained(Path(recipe.inpainter, "tokenizer"))
    prompt, negative = (tokenizer.decode(call[0][1][0], skip_special_tokens=True) for call in texts)
    assert prompt and record["caption"].startswith(prompt)
    assert negative.startswith("unrealistic")


def test_make_unloadable_model_aborts_run(recipe, photo, tmp_path):
    shutil.copy(photo, photo.with_name("b.png"))
    broken = replace(recipe, captioner=str(tmp_path / "absent"), keep_rejected=True)
    with pytest.raises(ModelError, match=r"directory .*absent does not exist"):
        make.make(make.create_job(broken, photo.parent), tmp_path / "set", 1)
    # Nothing was painted, so the directory accepts the corrected options.
    make.make(make.create_job(replace(recipe, painter="patch"), photo.parent), tmp_path / "set", 1)
    assert dataset.read_recipe(tmp_path / "set")["painter"] == "patch"


TINY_CONFIG = QualityConfig(
    backbone="test_resnet", pretrained=False, side=32, epochs=6, batch=8, learning_rate=3e-3
)


def make_canvas(seed, *, bad):
    """Return noise; a bad canvas has a white border."""
    pixels = make_noise((32, 32), seed) // 2
    if bad:
        pixels[~make_box_mask((32, 32), (6, 6, 26, 26))] = 255
    return Image.fromarray(pixels)


@pytest.fixture
def labeled_directories(tmp_path):
    for index, name in enumerate(("good", "bad")):
        (tmp_path / name).mkdir()
        for seed in range(30):
            make_canvas(seed, bad=index).save(tmp_path / name / f"{seed}_{index}.jpg")
    return tmp_path / "good", tmp_path / "bad"


def test_quality_classifier_rejects_bad_canvases(labeled_directories, tmp_path):
    held_out = quality.train_classifier(*labeled_directories, tmp_path / "run", TINY_CONFIG, "cpu")
    assert 0 < held_out.bad_count == held_out.rejected_count == held_out.true_positive_count
    assert (
        held_out.canvas_count == 2 * held_out.bad_count < 30
    )  # a photo's two canvases stay together

    directory = shutil.copytree(SAMPLE_SET, tmp_path / "set")
    for each in dataset.read_canvases(directory, filters=()):
        make_canvas(99, bad=each.image.stem == "b_0").save(each.image)
    quality.Classifier(tmp_path / "run", "cpu").score_dataset(directory)
    kept = dataset.read_canvases(directory, filters=["quality"])
    assert [canvas.image.stem for canvas in kept] == ["a_0", "a_1", "a_2", "c_0"]


def test_quality_training_resumed_run_equals_uninterrupted(
    labeled_directories, tmp_path, monkeypatch
):
    recipe = replace(TINY_CONFIG, epochs=2)
    quality.train_classifier(*labeled_directories, tmp_path / "unbroken", recipe, "cpu")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(quality.log, "info", lambda *_: 1 / 0)  # just after the first epoch
        quality.train_classifier(*labeled_directories, tmp_path / "broken", recipe, "cpu")
    quality.train_classifier(*labeled_directories, tmp_path / "broken", recipe, "cpu")
    first, second = (torch.load(tmp_path / run / "checkpoint.pt") for run in ("unbroken", "broken"))
    torch.testing.assert_close(first["network"], second["network"], rtol=0, atol=0)
    with pytest.raises(UsageError, match="other canvases"):
        quality.train_classifier(*labeled_directories[::-1], tmp_path / "broken", recipe, "cpu")
