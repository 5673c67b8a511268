"""Tiny random models with the classes and folder layout of the real diffusion checkpoints."""

import string
from pathlib import Path

import torch
from diffusers import (
    AutoencoderKL,
    ControlNetModel,
    PNDMScheduler,
    StableDiffusionInpaintPipeline,
    StableDiffusionPipeline,
    UNet2DConditionModel,
)
from diffusers.pipelines.stable_diffusion import StableDiffusionSafetyChecker
from transformers import (
    CLIPConfig,
    CLIPImageProcessor,
    CLIPTextConfig,
    CLIPTextModel,
    CLIPTokenizer,
    CLIPVisionConfig,
    CLIPVisionModelWithProjection,
)

WIDTH = 16  # of every text and image token
CLIP = {
    "hidden_size": WIDTH,
    "intermediate_size": WIDTH,
    "num_attention_heads": 2,
    "num_hidden_layers": 2,
    "projection_dim": WIDTH,
}
CLIP_VISION = {**CLIP, "image_size": 32, "patch_size": 8}


def save_tiny_models(folder: Path) -> dict[str, str]:
    """Save the three models under ``folder``; return the variables that select them."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        pipeline = _stable_diffusion()
        pipeline.save_pretrained(folder / "model")
        _controlnet(pipeline.unet).save_pretrained(folder / "controlnet")
        adapter = folder / "adapter" / "models"
        encoder = CLIPVisionModelWithProjection(CLIPVisionConfig(**CLIP_VISION))
        encoder.save_pretrained(adapter / "image_encoder")
        torch.save(_ip_adapter_plus(pipeline.unet), adapter / "ip-adapter-plus_sd15.bin")
    return {
        "ANYRATIO_DIFFUSION_MODEL": str(folder / "model"),
        "ANYRATIO_DIFFUSION_CONTROLNET": str(folder / "controlnet"),
        "ANYRATIO_DIFFUSION_ADAPTER": str(folder / "adapter"),
        "ANYRATIO_DIFFUSION_DEVICE": "cpu",
        "ANYRATIO_DIFFUSION_STEPS": "2",
    }


def save_tiny_inpainter(folder: Path) -> None:
    """Like Stable Diffusion 2 inpainting: nine input channels, and no safety checker."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        parts = _stable_diffusion(in_channels=9).components | {"safety_checker": None}
        StableDiffusionInpaintPipeline(**parts, requires_safety_checker=False).save_pretrained(
            folder
        )


def _stable_diffusion(in_channels: int = 4) -> StableDiffusionPipeline:
    letters = [letter + end for letter in string.ascii_lowercase + "," for end in ("", "</w>")]
    vocabulary = {
        token: n for n, token in enumerate(["<|startoftext|>", "<|endoftext|>", *letters])
    }
    text = CLIPTextConfig(
        **CLIP, vocab_size=len(vocabulary), bos_token_id=0, eos_token_id=1, pad_token_id=1
    )
    # Four levels each, as in the real models, so that sizes must divide in the same way.
    vae = AutoencoderKL(
        down_block_types=("DownEncoderBlock2D",) * 4,
        up_block_types=("UpDecoderBlock2D",) * 4,
        block_out_channels=(4,) * 4,
        norm_num_groups=1,
        mid_block_add_attention=False,
    )
    unet = UNet2DConditionModel(
        sample_size=64,
        in_channels=in_channels,
        down_block_types=("DownBlock2D",) * 2 + ("CrossAttnDownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "CrossAttnUpBlock2D") + ("UpBlock2D",) * 2,
        block_out_channels=(8,) * 4,
        layers_per_block=1,
        norm_num_groups=2,
        cross_attention_dim=WIDTH,
        attention_head_dim=2,
    )
    checker = StableDiffusionSafetyChecker(
        CLIPConfig(text_config=text.to_dict(), vision_config=CLIP_VISION, projection_dim=WIDTH)
    )
    return StableDiffusionPipeline(
        vae=vae,
        text_encoder=CLIPTextModel(text),
        tokenizer=CLIPTokenizer(vocab=vocabulary, merges=[], model_max_length=77),
        unet=unet,
        scheduler=PNDMScheduler(skip_prk_steps=True, steps_offset=1),
        safety_checker=checker,  # its thresholds start at 1, which no cosine exceeds
        feature_extractor=CLIPImageProcessor(size=32, crop_size=32),
    )


def _controlnet(unet: UNet2DConditionModel) -> ControlNetModel:
    controlnet = ControlNetModel.from_unet(unet, conditioning_embedding_out_channels=(4,) * 4)
    # A new ControlNet's way in and ways out are zero, so its control image would do nothing.
    for name, weight in controlnet.named_parameters():
        if name.startswith("controlnet_") and weight.ndim == 4:
            torch.nn.init.kaiming_normal_(weight)
    return controlnet


def _ip_adapter_plus(unet: UNet2DConditionModel) -> dict[str, dict[str, torch.Tensor]]:
    """A checkpoint with the key names of the published one: a resampler and attention weights."""
    head = 64  # diffusers fixes the resampler's head size, and its depth of four
    matrices = {"proj_in": (WIDTH, WIDTH), "proj_out": (WIDTH, WIDTH)}
    norms = ["norm_out"]
    for layer in (f"layers.{n}" for n in range(4)):
        norms += [f"{layer}.0.norm1", f"{layer}.0.norm2", f"{layer}.1.0"]
        matrices |= {
            f"{layer}.0.to_q": (head, WIDTH),
            f"{layer}.0.to_kv": (2 * head, WIDTH),
            f"{layer}.0.to_out": (WIDTH, head),
            f"{layer}.1.1": (4 * WIDTH, WIDTH),
            f"{layer}.1.3": (WIDTH, 4 * WIDTH),
        }
    resampler = {"latents": torch.randn(1, 16, WIDTH)}
    resampler |= {f"{name}.weight": torch.randn(shape) / 4 for name, shape in matrices.items()}
    resampler |= {f"{name}.weight": torch.ones(WIDTH) for name in norms}
    resampler |= {f"{name}.bias": torch.zeros(WIDTH) for name in [*norms, "proj_in", "proj_out"]}
    attention = {
        f"{n}.to_{role}_ip.weight": torch.randn(unet.config.block_out_channels[0], WIDTH)
        for n in range(1, len(unet.attn_processors), 2)  # every second one is cross-attention
        for role in "kv"
    }
    return {"image_proj": resampler, "ip_adapter": attention}
