"""Train the subject finder, resuming from the run folder's checkpoint."""

import copy
import logging
import math
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, cosine_similarity, interpolate
from torch.optim.swa_utils import get_ema_multi_avg_fn
from torch.utils.data import default_collate

from anyratio.lab.metrics import FaceScore, MapScore
from anyratio.lab.runs import resumed, write_checkpoint
from anyratio.lab.subject import corpus
from anyratio.lab.subject.lettering import Lettering
from anyratio.lab.subject.losses import face_loss, mask_loss
from anyratio.lab.subject.network import Prediction, SubjectNet
from anyratio.lab.subject.recipe import Recipe
from anyratio.lab.subject.samples import Sampler
from anyratio.lab.subject.teacher import complete_labels
from anyratio.perception.faces import decode_faces
from anyratio.perception.preprocess import make_network_input

log = logging.getLogger(__name__)

_SAVE_EVERY, _SCORE_EVERY = 200, 1000
_SMALL_SHARE = 0.65  # of the steps, which run on smaller pictures at nearly twice the speed


def total_loss(prediction: Prediction, batch: dict[str, Tensor]) -> dict[str, Tensor]:
    subject_weight, overlap_weight, text_weight = batch["weights"].T
    subject, text = (
        avg_pool2d(batch[name][:, None] / 255, stride)[:, 0]
        for name, stride in (("subject", 2), ("text", 4))
    )
    features = batch["features"].permute(0, 3, 1, 2)
    known = features.any(1)
    return {
        "subject": mask_loss(prediction.subject, subject, subject_weight, overlap_weight),
        "text": mask_loss(prediction.text, text, 3 * text_weight, 0.7 * text.flatten(1).any(1)),
        "faces": 0.2 * face_loss(prediction.faces, batch["faces"]),
        "features": 0.6 * ((1 - cosine_similarity(prediction.features, features)) * known).mean(),
    }


@torch.no_grad()
def _score(network: SubjectNet, held_out: list[corpus.Example], side: int) -> str:
    maps, faces = MapScore(), FaceScore()
    for example in held_out:
        prediction = network(torch.tensor(make_network_input(example.picture, (side, side)))[None])
        if example.mask is None:
            faces.add(decode_faces(prediction.faces[0].numpy(), 0.35)[:, :4], example.faces)
        else:
            logits = interpolate(prediction.subject[None], example.mask.size[::-1], mode="bilinear")
            maps.add((logits[0, 0].sigmoid() * 255).byte().numpy(), np.asarray(example.mask))
    return (
        f"max F {maps.max_f:.4f}, MAE {maps.mae:.4f}, "
        f"face precision {faces.precision:.3f}, recall {faces.recall:.3f}"
    )


def train(folders: corpus.Folders, fonts: Path, run: Path, recipe: Recipe) -> None:
    saved = resumed(run, "subject finder", asdict(recipe))
    torch.manual_seed(recipe.seed)
    examples, held_out = corpus.load(folders)
    complete_labels(examples, recipe.teacher, run / "teacher.pt", recipe.seed)
    lettering = Lettering(fonts, np.random.default_rng(recipe.seed), min(2500, 4 * recipe.steps))
    sampler = Sampler(examples, lettering)

    torch.manual_seed(recipe.seed)
    network = SubjectNet(recipe.backbone, pretrained=saved is None)
    network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    average = copy.deepcopy(network).eval()
    network.start_training()
    borrowed, fresh = (
        [p for name, p in network.named_parameters() if name.startswith("backbone") == wanted]
        for wanted in (True, False)
    )
    optimiser = torch.optim.AdamW(
        [{"params": borrowed}, {"params": fresh}], weight_decay=0.03, fused=True
    )
    parts: dict[str, Any] = {"network": network, "average": average, "optimiser": optimiser}
    if saved:
        for name, part in parts.items():
            part.load_state_dict(saved[name])
    pairs = zip(average.state_dict().values(), network.state_dict().values(), strict=True)
    slow, quick = map(
        list, zip(*(pair for pair in pairs if pair[0].is_floating_point()), strict=True)
    )

    recent: dict[str, float] = {}
    for step in range((saved["step"] if saved else 0) + 1, recipe.steps + 1):
        progress = step / recipe.steps
        rate = recipe.learning_rate * min(progress / 0.02, 1.0, 0.01 + (1 - progress) / 0.7)
        optimiser.param_groups[0]["lr"], optimiser.param_groups[1]["lr"] = rate * 0.4, rate
        side = recipe.side if progress > _SMALL_SHARE else math.ceil(recipe.side * 0.75 / 32) * 32
        rng = np.random.default_rng([recipe.seed, step])
        batch = default_collate([sampler.sample(side, rng) for _ in range(recipe.batch)])
        with torch.autocast("cpu", torch.bfloat16):
            prediction = network(batch["pixels"])
        losses = total_loss(prediction, batch)
        optimiser.zero_grad()
        torch.stack(list(losses.values())).sum().backward()
        optimiser.step()
        get_ema_multi_avg_fn(min(0.998, step / (step + 9)))(slow, quick, None)

        for name, loss in losses.items():
            recent[name] = recent.get(name, 0) + loss.item() / _SAVE_EVERY
        last = step == recipe.steps
        if step % _SAVE_EVERY == 0 or last:
            state = {name: part.state_dict() for name, part in parts.items()}
            write_checkpoint(run, "subject finder", asdict(recipe), state | {"step": step})
            log.info("step %d: %s", step, ", ".join(f"{k} {v:.3f}" for k, v in recent.items()))
            recent.clear()
        if step % _SCORE_EVERY == 0 or last:
            log.info("held out: %s", _score(average, held_out, recipe.side))
