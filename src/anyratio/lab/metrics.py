"""Scores for subject maps, face boxes and crops."""

import numpy as np
from numpy.typing import NDArray

from anyratio.core.geometry import compute_box_iou


class MapScore:
    """Max F (beta squared 0.3, over 256 thresholds of the mean curves) and mean absolute error."""

    def __init__(self) -> None:
        self._precision, self._recall = np.zeros(256), np.zeros(256)
        self._errors: list[float] = []

    def add(self, predicted: NDArray[np.uint8], truth: NDArray[np.uint8]) -> None:
        inside = truth > 127
        hits, chosen = (
            np.bincount(values, minlength=256)[::-1].cumsum()
            for values in (predicted[inside], predicted.ravel())
        )
        self._precision += hits / chosen.clip(min=1)
        self._recall += hits / max(1, inside.sum())
        self._errors.append(float(np.abs(predicted / 255 - inside).mean()))

    @property
    def max_f(self) -> float:
        precision, recall = self._precision / len(self._errors), self._recall / len(self._errors)
        return float((1.3 * precision * recall / (0.3 * precision + recall + 1e-12)).max())

    @property
    def mae(self) -> float:
        return float(np.mean(self._errors))


class FaceScore:
    """Precision and recall of boxes at IoU 0.5."""

    def __init__(self) -> None:
        self._matched = self._found = self._true = 0

    def add(self, found: NDArray[np.floating], truth: NDArray[np.floating]) -> None:
        matches = compute_box_iou(found, truth) > 0.5
        self._matched += int(min(matches.any(0).sum(), matches.any(1).sum()))
        self._found += len(found)
        self._true += len(truth)

    @property
    def precision(self) -> float:
        return self._matched / max(1, self._found)

    @property
    def recall(self) -> float:
        return self._matched / max(1, self._true)


def iou_and_displacement(box: NDArray[np.floating], labels: NDArray[np.floating]) -> list[float]:
    """Against the label that the box overlaps most; of equals, the nearer. Boxes are shares."""
    overlaps, displacements = compute_box_iou(box[None], labels)[0], np.abs(labels - box).mean(1)
    best = np.lexsort((displacements, -overlaps.round(6)))[0]
    return [float(overlaps[best]), float(displacements[best])]


def rank_correlation(scores: NDArray[np.floating], truth: NDArray[np.floating]) -> float:
    """Spearman's, and 0 for scores that are all equal."""
    from scipy.stats import spearmanr

    return float(spearmanr(scores, truth).statistic) if np.ptp(scores) and np.ptp(truth) else 0.0


def top_accuracy(scores: NDArray[np.floating], truth: NDArray[np.floating], best: int) -> float:
    """GAICD's Acc: the share of the K top choices that are among the ``best``, for K = 1 to 4."""
    good = truth[np.argsort(-scores, kind="stable")] >= np.sort(truth)[-best:][0]
    return float(np.mean([good[:count].mean() for count in range(1, 5)]))


def pair_agreement(scores: NDArray[np.floating], votes: NDArray[np.floating]) -> list[float]:
    """For each pair with four fifths of its votes on one side: 1, 0, or a half for equal scores."""
    clear = (5 * votes.max(1) >= 4 * votes.sum(1)) & votes.any(1)
    agreed = np.sign(scores[:, 0] - scores[:, 1]) * np.sign(votes[:, 0] - votes[:, 1])
    return ((agreed[clear] + 1) / 2).tolist()
