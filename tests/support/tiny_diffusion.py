"""Tiny random models with the classes and directory layout of the real diffusion checkpoints."""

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

EMBEDDING_SIZE = 16  # of every text and image token
CLIP_CONFIG = {
    "hidden_size": EMBEDDING_SIZE,
    "intermediate_size": EMBEDDING_SIZE,
    "num_attention_heads": 2,
    "num_hidden_layers": 2,
    "projection_dim": EMBEDDING_SIZE,
}
CLIP_VISION_CONFIG = {**CLIP_CONFIG, "image_size": 32, "patch_size": 8}


def save_tiny_models(directory: Path) -> dict[str, str]:
    """Save the three models under ``directory``; return the variables that select them."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        pipeline = _build_stable_diffusion()
        pipeline.save_pretrained(directory / "model")
        _build_controlnet(pipeline.unet).save_pretrained(directory / "controlnet")
        adapter = directory / "adapter" / "models"
        encoder = CLIPVisionModelWithProjection(CLIPVisionConfig(**CLIP_VISION_CONFIG))
        encoder.save_pretrained(adapter / "image_encoder")
        torch.save(
            _build_ip_adapter_checkpoint(pipeline.unet), adapter / "ip-adapter-plus_sd15.bin"
        )
    return {
        "ANYRATIO_DIFFUSION_MODEL": str(directory / "model"),
        "ANYRATIO_DIFFUSION_CONTROLNET": str(directory / "controlnet"),
        "ANYRATIO_DIFFUSION_ADAPTER": str(directory / "adapter"),
        "ANYRATIO_DIFFUSION_DEVICE": "cpu",
        "ANYRATIO_DIFFUSION_STEPS": "2",
    }


def save_tiny_inpainter(directory: Path) -> None:
    """Like Stable Diffusion 2 inpainting: nine input channels, and no safety checker."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        components = _build_stable_diffusion(in_channels=9).components | {"safety_checker": None}
        StableDiffusionInpaintPipeline(**components, requires_safety_checker=False).save_pretrained(
            directory
        )


def _build_stable_diffusion(in_channels: int = 4) -> StableDiffusionPipeline:
    letters = [letter + end for letter in string.ascii_lowercase + "," for end in ("", "</w>")]
    vocabulary = {
        token: n for n, token in enumerate(["<|startoftext|>", "<|endoftext|>", *letters])
    }
    text = CLIPTextConfig(
        **CLIP_CONFIG, vocab_size=len(vocabulary), bos_token_id=0, eos_token_id=1, pad_token_id=1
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
        cross_attention_dim=EMBEDDING_SIZE,
        attention_head_dim=2,
    )
    checker = StableDiffusionSafetyChecker(
        CLIPConfig(
            text_config=text.to_dict(),
            vision_config=CLIP_VISION_CONFIG,
            projection_dim=EMBEDDING_SIZE,
        )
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


def _build_controlnet(unet: UNet2DConditionModel) -> ControlNetModel:
    controlnet = ControlNetModel.from_unet(unet, conditioning_embedding_out_channels=(4,) * 4)
    # A new ControlNet's zero convolutions would make its control image irrelevant.
    for name, weight in controlnet.named_parameters():
        if name.startswith("controlnet_") and weight.ndim == 4:
            torch.nn.init.kaiming_normal_(weight)
    return controlnet


def _build_ip_adapter_checkpoint(unet: UNet2DConditionModel) -> dict[str, dict[str, torch.Tensor]]:
    """A checkpoint with the key names of the published one: a resampler and attention weights."""
    head_size = 64  # diffusers fixes the resampler's head size, and its depth of four
    matrices = {
        "proj_in": (EMBEDDING_SIZE, EMBEDDING_SIZE),
        "proj_out": (EMBEDDING_SIZE, EMBEDDING_SIZE),
    }
    norms = ["norm_out"]
    for layer in (f"layers.{n}" for n in range(4)):
        norms += [f"{layer}.0.norm1", f"{layer}.0.norm2", f"{layer}.1.0"]
        matrices |= {
            f"{layer}.0.to_q": (head_size, EMBEDDING_SIZE),
            f"{layer}.0.to_kv": (2 * head_size, EMBEDDING_SIZE),
            f"{layer}.0.to_out": (EMBEDDING_SIZE, head_size),
            f"{layer}.1.1": (4 * EMBEDDING_SIZE, EMBEDDING_SIZE),
            f"{layer}.1.3": (EMBEDDING_SIZE, 4 * EMBEDDING_SIZE),
        }
    resampler = {"latents": torch.randn(1, 16, EMBEDDING_SIZE)}
    resampler |= {f"{name}.weight": torch.randn(shape) / 4 for name, shape in matrices.items()}
    resampler |= {f"{name}.weight": torch.ones(EMBEDDING_SIZE) for name in norms}
    resampler |= {
        f"{name}.bias": torch.zeros(EMBEDDING_SIZE) for name in [*norms, "proj_in", "proj_out"]
    }
    attention = {
        f"{n}.to_{role}_ip.weight": torch.randn(unet.config.block_out_channels[0], EMBEDDING_SIZE)
        for n in range(1, len(unet.attn_processors), 2)  # every second one is cross-attention
        for role in "kv"
    }
    return {"image_proj": resampler, "ip_adapter": attention}
