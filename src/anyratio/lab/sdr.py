"""PruneRepaint's evaluation: the saliency discard ratio (SDR), with baselines and ablations.

SDR is the share of the subject's length, along the reduced axis, that a result has lost.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from anyratio import api
from anyratio.core.errors import UsageError
from anyratio.core.geometry import Axis, Box
from anyratio.core.options import PlanOptions
from anyratio.core.plan import Plan
from anyratio.core.scene import Scene
from anyratio.core.shrink import FULL_SHIFT, Shrink
from anyratio.core.target import Target
from anyratio.image_io.source import Photo
from anyratio.imageops.arrays import Mask
from anyratio.imageops.resize import resize_mask
from anyratio.lab.perception.datasets import list_photos
from anyratio.planning import regions
from anyratio.planning.planner import make_decision
from anyratio.planning.strategies.retarget import plan_retarget
from anyratio.planning.strategies.seam_carving import Energy, compute_salient_mask, plan_carve

Planner = Callable[[Scene, Target], Plan]

PAPER_TARGETS = ("9:16", "3:4", "1:1", "16:9")  # its columns are height over width
_MEASURES = {
    "carried": "SDR, the mask carried through the plan",
    "redetected": "SDR, saliency detected again on the result",
    "losses": "The same, with each gain counted as zero",
    "margins": "Share of the result that is new margin",
    "scars": "Share of the result that is repainted scar",
    "faces": "Share of the faces found that are cut, narrowed or repainted",
}


def plan_center_crop(scene: Scene, target: Target) -> Plan:
    axis, size = target.find_excess_axis(scene.size), target.compute_largest_size(scene.size)
    start = (scene.size[axis] - size[axis]) // 2
    return Plan(
        scene.size, Box.from_size(scene.size).with_span(axis, start, start + size[axis]), size
    )


def _scale(scene: Scene, target: Target) -> Plan:
    axis, size = target.find_excess_axis(scene.size), target.compute_largest_size(scene.size)
    even = (np.arange(size[axis]) + 0.5) / size[axis] * FULL_SHIFT
    return Plan(
        scene.size,
        Box.from_size(scene.size),
        size,
        Shrink(axis, size[axis], even[None].astype(np.uint16)),
    )


def planners(fill: str, tolerances: Sequence[float], *, ablations: bool) -> dict[str, Planner]:
    paper = PlanOptions(method="retarget", fill=fill, preset="paper")

    def using(settings: PlanOptions) -> Planner:
        return lambda scene, target: make_decision(scene, target, settings).plan

    def repainting(region: Callable[[Scene], Mask]) -> Planner:
        def planner(scene: Scene, target: Target) -> Plan:
            plan = using(paper)(scene, target)
            repaint = plan.transform_array(region(scene))[plan.inner.slices]
            return replace(plan, repaint=repaint, barred=regions.compute_exclusion_mask(scene))

        return planner

    blind, flat = Energy(saliency=False, guards=False), Energy(spatial_prior=False, guards=False)
    found: dict[str, Planner] = {
        "scale": _scale,
        "centre crop": plan_center_crop,
        "plain seam carving": lambda scene, target: plan_carve(scene, target, blind),
        **{
            name: using(PlanOptions(method=name, fill=fill)) for name in ("crop", "carve", "extend")
        },
        "retarget, paper preset": using(paper),
        "retarget": using(PlanOptions(method="retarget", fill=fill)),
    }
    for tolerance in tolerances:
        found[f"retarget, tolerance {tolerance:g}"] = using(
            PlanOptions(method="retarget", fill=fill, tolerance=tolerance)
        )
    if ablations:
        found |= {
            "paper, carving alone": using(replace(paper, method="carve")),
            "paper, no saliency": lambda scene, target: plan_retarget(scene, target, paper, blind),
            "paper, no spatial prior": lambda scene, target: plan_retarget(
                scene, target, paper, flat
            ),
            "paper, background repainted": repainting(
                lambda scene: ~compute_salient_mask(scene.subject)
            ),
            "paper, all repainted": repainting(lambda scene: np.ones(scene.subject.shape, bool)),
        }
    return found


@dataclass(frozen=True)
class Study:
    photos: Path
    truth: Path | None = None  # people's masks, which judge in place of the network
    saliency: Path | None = None  # someone else's maps, which steer in place of the network
    out: Path | None = None  # where to keep the pictures

    def _partner(self, folder: Path, photo: Path) -> Path:
        path = folder / photo.relative_to(self.photos).with_suffix(".png")
        if not path.is_file():
            raise UsageError(f"{path}: missing; every photo needs a PNG of the same name there")
        return path

    def run(self, methods: dict[str, Planner], targets: Sequence[Target]) -> Iterator[str]:
        """Yield the lines of one Markdown table for each measure."""
        scores: defaultdict[tuple[str, str, str], list[float]] = defaultdict(list)
        paths = list_photos(self.photos)
        for path in paths:
            found = api.analyse(path)
            scene = api.analyse(found, subject=self.saliency and self._partner(self.saliency, path))
            judge = compute_salient_mask(scene.subject)
            if self.truth:
                judge = (
                    np.asarray(Photo(self._partner(self.truth, path)).decode().convert("L")) > 127
                )
            salient = resize_mask(judge, scene.size)
            for target in targets:
                axis = target.find_excess_axis(scene.size)
                before = _detected_length(found, axis)
                for name, planner in methods.items():
                    plan = planner(scene, target)
                    measures = _plan_measures(plan, salient, axis)
                    if self.out or not self.truth:
                        result = api.apply_plan(scene, plan)
                    if self.out:
                        place = (
                            self.out
                            / name.replace(",", "").replace(" ", "-")
                            / path.relative_to(self.photos)
                        )
                        result.save(place.with_name(f"{path.stem}_{target.slug}.png"))
                    if before and not self.truth:
                        loss = 1 - _detected_length(api.analyse(result.image), axis) / before
                        measures |= {"redetected": loss, "losses": max(0, loss)}
                    for measure, value in measures.items():
                        scores[measure, name, target.name].append(value)
                    scores["faces", name, target.name] += _faces_harmed(scene, plan)

        judged_by = "the given masks" if self.truth else "saliency above its mean"
        yield f"{len(paths)} photos, judged by {judged_by}."
        for measure, title in _MEASURES.items():
            table = {name: [scores[measure, name, t.name] for t in targets] for name in methods}
            if all(map(all, table.values())):
                yield f"\n| {title} | {' | '.join(t.name for t in targets)} |"
                yield "|---" * (1 + len(targets)) + "|"
                for name, cells in table.items():
                    yield f"| {name} | {' | '.join(f'{np.mean(cell):.3f}' for cell in cells)} |"


def _plan_measures(plan: Plan, salient: Mask, axis: Axis) -> dict[str, float]:
    margins = 1 - plan.inner.area / Box.from_size(plan.size).area
    measures = {"margins": margins, "scars": max(0, plan.invented_fraction - margins)}
    if salient.any():
        measures["carried"] = 1 - _length(plan.apply(salient), axis) / _length(salient, axis)
    return measures


def _length(mask: Mask, axis: Axis) -> int:
    return int(np.count_nonzero(mask.any(axis)))


def _detected_length(scene: Scene, axis: Axis) -> float:
    return (
        _length(compute_salient_mask(scene.subject), axis)
        * scene.size[axis]
        / scene.proxy_size[axis]
    )


def _faces_harmed(scene: Scene, plan: Plan) -> list[float]:
    harmed = []
    real = ~plan.invented() if scene.faces else False
    for face in scene.faces:
        mask = np.zeros(scene.size[::-1], bool)
        mask[face.slices] = True
        harmed.append(float(np.count_nonzero(plan.apply(mask) & real) < face.area))
    return harmed


def departures(fill: str, saliency: Path | None) -> str:
    steering = "the given maps" if saliency else "anyratio's subject network"
    return (
        f"Painter: {fill}. Unlike the paper, saliency comes from {steering}, not VST; "
        "re-detection uses anyratio's network; seams are found on a proxy of 160,000 pixels; "
        "and targets are width:height. SDR follows the paper's text, as its code is unpublished."
    )
