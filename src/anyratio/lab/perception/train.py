"""A whole training run: teacher, pseudo-labels, then the network, resumed from its checkpoint."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np
import timm
import torch
from torch import Tensor

from anyratio.core.errors import ModelError, UsageError
from anyratio.lab.checkpoints import read_resumable_checkpoint, write_checkpoint
from anyratio.lab.perception.config import TrainingConfig
from anyratio.lab.perception.labels import LabeledPhoto
from anyratio.lab.perception.network import PerceptionNetwork, TeacherNetwork
from anyratio.lab.perception.pseudo_labels import complete_labels, label_animal_heads
from anyratio.lab.perception.store import PhotoStore, decode_planes
from anyratio.lab.perception.synthetic_text import OverlayRenderer
from anyratio.lab.perception.trainer import Trainer

log = logging.getLogger(__name__)

_CHECKPOINT_KIND = "subject finder"
_SAVE_INTERVAL = 500  # steps
_TEACHER_STEP_FRACTION = 0.15  # of the network's steps
_SELF_TRAINING_PROGRESS = 0.6  # from here the teacher also learns the animal heads it found
_MAX_OVERLAY_COUNT, _DECODE_CHUNK_SIZE = 12000, 1024


def _load_store(photos: list[LabeledPhoto], side: int, device: torch.device) -> PhotoStore:
    store = PhotoStore(len(photos), side, device)
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        for start in range(0, len(photos), _DECODE_CHUNK_SIZE):
            chunk = photos[start : start + _DECODE_CHUNK_SIZE]
            planes = pool.map(partial(decode_planes, side=side), chunk)
            store.add_photos(chunk, np.stack(list(planes)))
    return store


def _create_networks(config: TrainingConfig) -> tuple[TeacherNetwork, PerceptionNetwork]:
    try:
        encoder = timm.create_model(config.teacher, True, img_size=224, dynamic_img_size=True)
        return TeacherNetwork(encoder), PerceptionNetwork(config.backbone, pretrained=True)
    except (RuntimeError, OSError, TypeError) as error:
        message = f"timm cannot load the teacher {config.teacher} or the backbone {config.backbone}"
        raise ModelError(f"{message}: {error}") from error


def _make_schedule(
    first_step: int, step_count: int, seed: int, after_step: Callable[[int], None]
) -> Iterator[float]:
    """Yield each step's progress. Steps are seeded singly, so a resumed run repeats them."""
    for step in range(first_step, step_count):
        torch.manual_seed(seed * 1_000_003 + step)
        yield step / step_count
        after_step(step + 1)


def _train_teacher(
    teacher: TeacherNetwork, store: PhotoStore, overlay_bank: Tensor, config: TrainingConfig
) -> None:
    step_count = max(2, round(_TEACHER_STEP_FRACTION * config.steps))
    given_instances = store.instances.clone()

    def start_self_training(step: int) -> None:
        if step == round(_SELF_TRAINING_PROGRESS * step_count):
            label_animal_heads(teacher.eval(), store, 0, config.batch_size)

    log.info("training the teacher for %d steps", step_count)
    trainer = Trainer(teacher, teacher, store, overlay_bank, config)
    trainer.run(_make_schedule(0, step_count, config.seed + 1, start_self_training))
    store.instances.copy_(given_instances)


def train_network(
    photos: list[LabeledPhoto],
    font_directory: Path,
    run_directory: Path,
    config: TrainingConfig,
    device: torch.device,
) -> None:
    """Train on ``photos``, writing checkpoints to ``run_directory``.

    Raises:
        UsageError: There is no photo or usable font, or the run has other settings.
        ModelError: A pretrained model cannot be loaded, or training diverged.
    """
    saved = read_resumable_checkpoint(run_directory, _CHECKPOINT_KIND, asdict(config))
    if not photos:
        raise UsageError("no labeled photos to train on")
    renderer = OverlayRenderer(font_directory, config.side)
    overlay_count = min(_MAX_OVERLAY_COUNT, config.steps * config.batch_size // 64 + 1)
    overlay_bank = torch.from_numpy(np.stack(list(map(renderer.render, range(overlay_count)))))
    overlay_bank = overlay_bank.to(device)
    torch.manual_seed(config.seed)
    teacher, network = _create_networks(config)
    if is_cuda := device.type == "cuda":
        teacher.encoder.bfloat16()
    teacher.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    store = _load_store(photos, config.side, device)
    trainer = Trainer(network, teacher, store, overlay_bank, config)

    def save_checkpoint(step: int) -> None:
        if step % _SAVE_INTERVAL and step != config.steps:
            return
        if not all(weight.isfinite().all() for weight in network.parameters()):
            raise ModelError(f"training diverged before step {step}")
        state = {
            "step": step,
            "modules": trainer.modules.state_dict(),
            "optimizer": trainer.optimizer.state_dict(),
            "teacher": {k: v for k, v in teacher.state_dict().items() if "encoder" not in k},
        }
        write_checkpoint(run_directory, _CHECKPOINT_KIND, asdict(config), state)

    if saved:
        teacher.load_state_dict(saved["teacher"], strict=False)
        trainer.modules.load_state_dict(saved["modules"])
        trainer.load_optimizer_state(saved["optimizer"])
    else:
        _train_teacher(teacher, store, overlay_bank, config)
        save_checkpoint(0)
    if (first_step := saved["step"] if saved else 0) == config.steps:
        return
    log.info("labeling %d photos", store.count)
    complete_labels(teacher.eval(), store, 0, config.batch_size)
    if is_cuda:
        trainer.compile_step()
        trainer.capture_step()
    trainer.run(_make_schedule(first_step, config.steps, config.seed, save_checkpoint))
