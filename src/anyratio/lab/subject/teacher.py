"""Complete every photo's labels with a head trained on frozen DINOv2 features.

The mask set has people with no face boxes, and the face set has no masks. Left like that,
each would teach the student that the other's objects are background.
"""

import logging
import zlib
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from anyratio.core.errors import UsageError
from anyratio.lab.subject.canvas import FEATURE_CHANNELS, Canvas, tile
from anyratio.lab.subject.corpus import Example
from anyratio.lab.subject.losses import face_loss, face_targets, mask_loss
from anyratio.lab.subject.network import conv, normalise
from anyratio.perception.faces import decode_faces
from anyratio.perception.preprocess import make_network_input

log = logging.getLogger(__name__)

_SIDE, _TOKENS, _FACE_CELLS, _MASK_SIDE = 224, 16, 32, 64
_BATCH = 32
_SURE_FACE, _POSSIBLE_FACE = 0.42, 0.28


class _Head(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.body = nn.Sequential(nn.Dropout2d(0.1), conv(channels, 128, 1), conv(128, 96, 3))
        self.context = nn.Conv2d(96, 96, 1)
        self.mask = nn.Sequential(conv(96, 64, 3), nn.Conv2d(64, 16, 1), nn.PixelShuffle(4))
        self.faces = nn.Sequential(conv(96, 64, 3), nn.Conv2d(64, 20, 1), nn.PixelShuffle(2))

    def forward(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        with torch.autocast("cpu", torch.bfloat16):
            body = self.body(tokens.permute(0, 3, 1, 2))
            mask = self.mask(body + self.context(body.mean((2, 3), keepdim=True)))
            faces = self.faces(body)
        return mask[:, 0].float(), faces.float() - torch.tensor([4, 0, 0, 0, 0])[:, None, None]


@torch.no_grad()
def _tokens(canvases: list[Canvas], model_name: str) -> Tensor:
    from transformers import AutoModel

    model = AutoModel.from_pretrained(model_name, dtype=torch.bfloat16).eval()
    shape = (_TOKENS, _TOKENS, model.config.hidden_size)
    tokens = torch.empty(len(canvases), *shape, dtype=torch.bfloat16)
    for start in range(0, len(canvases), 8):
        pixels = torch.from_numpy(np.stack([c.pixels for c in canvases[start : start + 8]]))
        states = model(normalise(pixels).bfloat16()).last_hidden_state
        tokens[start : start + 8] = states[:, 1:].reshape(-1, *shape)
        if start % 1000 == 0:
            log.info("teacher features %d of %d", start, len(canvases))
    return tokens


def _train_head(
    tokens: Tensor, canvases: list[Canvas], true_mask: Tensor, true_faces: Tensor, epochs: int
) -> _Head:
    shrink = (_MASK_SIDE, _MASK_SIDE)
    masks = np.stack([make_network_input(Image.fromarray(c.subject), shrink) for c in canvases])
    faces = np.stack([face_targets(c.faces, c.doubtful_faces, _FACE_CELLS) for c in canvases])
    head = _Head(tokens.shape[-1]).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    pool = torch.cat([true_mask.nonzero(), true_faces.nonzero(), true_faces.nonzero()])[:, 0]
    steps = max(10, epochs * len(pool) // _BATCH)
    optimiser = torch.optim.AdamW(head.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 4e-3, total_steps=steps)
    for _ in range(steps):
        batch = pool[torch.randint(len(pool), (_BATCH,))]
        logits, grid = head(tokens[batch])
        weight, boxed = true_mask[batch].float(), true_faces[batch]
        loss = mask_loss(logits, torch.from_numpy(masks[batch]) / 255, weight, weight / 2)
        loss = loss + face_loss(grid[boxed], torch.from_numpy(faces[batch])[boxed]) / 2
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
    return head.eval()


def _teach(examples: list[Example], model_name: str, seed: int) -> dict[str, Tensor]:
    rng = np.random.default_rng(seed)
    with_faces = [e for e in examples if e.true_faces and len(e.faces)]
    canvases = [Canvas(_SIDE) for _ in range(len(examples) + len(with_faces) // 3)]
    for canvas, example in zip(canvases, examples, strict=False):
        canvas.put(example)
    groups = canvases[len(examples) :]
    for canvas in groups:
        tile(canvas, with_faces, rng)
    tokens = _tokens(canvases, model_name)
    true_mask = torch.tensor([e.true_mask for e in examples] + [False] * len(groups))
    true_faces = torch.tensor([e.true_faces for e in examples] + [True] * len(groups))
    head = _train_head(tokens, canvases, true_mask, true_faces, epochs=4)

    sample = tokens[:: max(1, len(tokens) // 400)].flatten(0, 2).float()
    mean, axes = sample.mean(0), torch.pca_lowrank(sample, FEATURE_CHANNELS, niter=4)[2]
    parts = []
    with torch.no_grad():
        for batch in tokens[: len(examples)].split(_BATCH):
            logits, grid = head(batch)
            features = (batch.float() - mean) @ axes
            parts.append(((logits.sigmoid() * 255).round().byte(), grid.half(), features.half()))
    return dict(
        zip(("masks", "faces", "features"), map(torch.cat, zip(*parts, strict=True)), strict=True)
    )


def complete_labels(examples: list[Example], model_name: str, cache: Path, seed: int) -> None:
    """Give each example the teacher's features, and its mask and faces where it has none."""
    photos = torch.tensor([zlib.crc32(example.picture.tobytes()) for example in examples])
    if not cache.exists():
        labels = _teach(examples, model_name, seed) | {"photos": photos}
        torch.save(labels, cache.with_suffix(".part"))
        cache.with_suffix(".part").replace(cache)
    taught = torch.load(cache)
    if len(taught["masks"]) != len(photos) or not taught.get("photos", photos).equal(photos):
        raise UsageError(f"{cache.parent}: holds a run on other photos")
    layers = (taught[name].numpy() for name in ("masks", "faces", "features"))
    for example, mask, grid, features in zip(examples, *layers, strict=True):
        example.features = features
        if not example.true_mask:
            example.mask = Image.fromarray(mask)
        if not example.true_faces:
            faces = decode_faces(grid.astype(np.float32), _POSSIBLE_FACE)
            sure = faces[:, 4] > _SURE_FACE
            example.faces, example.doubtful_faces = faces[sure, :4], faces[~sure, :4]
