"""The optimization loop, shared by the teacher and the network."""

import logging
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from anyratio.lab.perception.augment import Batch, augment_batch
from anyratio.lab.perception.config import TrainingConfig
from anyratio.lab.perception.losses import compute_losses
from anyratio.lab.perception.network import WIDTH_16, TeacherNetwork
from anyratio.lab.perception.pseudo_labels import run_network
from anyratio.lab.perception.store import PhotoStore

log = logging.getLogger(__name__)

_LOG_INTERVAL, _SYNC_INTERVAL = 500, 20  # steps
_WARMUP_FRACTION, _DECAY_FRACTION = 0.02, 0.75
_BACKBONE_RATE_FACTOR = 0.5
_DISTILLATION_WEIGHT = 4.0


class Trainer:
    """Trains ``network`` on a store. Any network but the teacher also imitates DINOv2's features.

    Attributes:
        modules: Everything that is optimized.
    """

    def __init__(
        self,
        network: nn.Module,
        teacher: TeacherNetwork,
        store: PhotoStore,
        overlay_bank: Tensor,
        config: TrainingConfig,
    ) -> None:
        self._network, self._teacher = network, teacher
        self._store, self._overlay_bank = store, overlay_bank
        self._is_teacher = network is teacher
        self._batch_size = max(2, config.batch_size // (3 if self._is_teacher else 1))
        self._projection = nn.Conv2d(WIDTH_16, teacher.width, 1)
        self.modules = nn.ModuleDict({"network": network, "projection": self._projection})
        device = store.planes.device
        self.modules.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

        groups: dict[tuple[bool, bool], list[Tensor]] = {}
        for name, parameter in self.modules.named_parameters():
            if parameter.requires_grad:
                groups.setdefault((".backbone." in name, parameter.ndim > 1), []).append(parameter)
        rate = config.learning_rate * (0.6 if self._is_teacher else 1)
        self._peak_rates = [rate * (_BACKBONE_RATE_FACTOR if key[0] else 1) for key in groups]
        self.optimizer = torch.optim.AdamW(
            [
                {
                    "params": parameters,
                    "weight_decay": 0.05 * is_matrix,
                    "lr": torch.zeros((), device=device),
                }
                for (_, is_matrix), parameters in groups.items()
            ],
            betas=(0.9, 0.99),
            fused=True,
            capturable=device.type == "cuda",
        )
        self._augment: Callable[..., Batch] = augment_batch
        self._evaluate: Callable[[Batch], dict[str, Tensor]] = self._compute_losses
        self._step: Callable[[], dict[str, Tensor]] = self._run_step

    def _compute_losses(self, batch: Batch) -> dict[str, Tensor]:
        prediction = run_network(self._network, batch.images)
        losses = compute_losses(prediction, batch)
        if not self._is_teacher:
            count = self._batch_size // 2
            target = self._teacher.encode(batch.clean_images[-count:], 16)[-1].float()
            features = self._projection(prediction.features[-count:].float())
            similarity = functional.cosine_similarity(features, target).mean()
            losses["features"] = _DISTILLATION_WEIGHT * (1 - similarity)
        return losses

    def _run_step(self) -> dict[str, Tensor]:
        photos = self._store.sample_photos(self._batch_size, for_teacher=self._is_teacher)
        losses = self._evaluate(self._augment(*photos, self._overlay_bank))
        self.optimizer.zero_grad()
        torch.stack(list(losses.values())).sum().backward()
        nn.utils.clip_grad_norm_(self.modules.parameters(), 10.0)
        self.optimizer.step()
        return {name: loss.detach() for name, loss in losses.items()}

    def load_optimizer_state(self, state: dict[str, Any]) -> None:
        """Restore the optimizer's moments, which may come from another device."""
        groups = self.optimizer.state_dict()["param_groups"]
        self.optimizer.load_state_dict({"state": state["state"], "param_groups": groups})

    def compile_step(self) -> None:
        """Fuse the step's kernels with ``torch.compile``; the first step then takes minutes."""
        self._augment = torch.compile(augment_batch, dynamic=False)
        self._evaluate = torch.compile(self._compute_losses, dynamic=False)

    def capture_step(self) -> None:
        """Record the step as a CUDA graph, which removes the cost of launching each kernel."""
        stream: Any = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(3):
                self._run_step()
        torch.cuda.synchronize()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=stream):
            losses = self._run_step()

        def replay_step() -> dict[str, Tensor]:
            graph.replay()
            return losses

        self._step = replay_step

    def run(self, schedule: Iterable[float]) -> None:
        """Take one step for each value of ``schedule``, which is the run's progress in 0..1."""
        for step, progress in enumerate(schedule):
            if not self._network.training:
                self._network.train()
            factor = min(
                0.02 + progress / _WARMUP_FRACTION, 1, 0.005 + (1 - progress) / _DECAY_FRACTION
            )
            for group, rate in zip(self.optimizer.param_groups, self._peak_rates, strict=True):
                group["lr"].fill_(rate * factor)
            losses = self._step()
            if step % _SYNC_INTERVAL == 0:  # keeps a wall-clock schedule in step with the device
                values = ", ".join(f"{name} {loss.item():.3f}" for name, loss in losses.items())
                if step % _LOG_INTERVAL == 0:
                    log.info("%.0f%%, step %d: %s", 100 * progress, step, values)
