"""Unblind the answers and score each method."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from anyratio.core.errors import UsageError
from anyratio.lab.rating.criteria import rubric_named
from anyratio.lab.rating.records import Answers, Key

AVERAGE = "average"  # of all criteria
DRAWS = 10_000

Numbers = NDArray[np.float64]


@dataclass(frozen=True)
class Score:
    mean: float
    low: float  # of the 95% interval
    high: float
    counts: list[int]  # how often each answer was given, from 0 up


@dataclass(frozen=True)
class Tally:
    criteria: str
    meaning: str  # of a mean, and which way is better
    raters: int  # who finished at least one item
    photos: int
    finished: int  # items, summed over raters: the ratings behind each criterion's score
    unfinished: int  # likewise, and left out
    scores: dict[str, dict[str, Score]]  # by method, then by criterion or "average"


def tally(key: Path, answers: list[Path]) -> Tally:
    """Score the raters' downloads. An item counts once a rater has answered all of it."""
    sheet = Key.read(key)
    rubric = rubric_named(sheet.criteria)
    names = [criterion.name for criterion in rubric.criteria]
    given = _arranged(sheet, _one_file_a_rater(sheet, answers), names)

    # Whole items only, so that every method is judged on the same photos by the same people.
    finished = ~np.isnan(given).any(axis=(2, 3))
    if not finished.any():
        raise UsageError("nothing to tally: no answers file has an item that is fully answered")
    rater_of, item_of = np.nonzero(finished)
    ratings = given[finished]
    raters, rater_of = np.unique(rater_of, return_inverse=True)
    photos, photo_of = np.unique([sheet.items[i].photo for i in item_of], return_inverse=True)

    def score(values: Numbers) -> Score:
        top = len(rubric.choices) - 1
        low, high = top * _interval(values.mean(axis=1) / top, rater_of, photo_of)
        counts = np.bincount(values.astype(int).ravel(), minlength=top + 1)
        mean = float(values.mean())
        return Score(mean, min(float(low), mean), max(float(high), mean), counts.tolist())

    scores = {
        method: {name: score(ratings[:, m, [c]]) for c, name in enumerate(names)}
        | {AVERAGE: score(ratings[:, m])}
        for m, method in enumerate(sheet.methods)
    }
    return Tally(
        criteria=sheet.criteria,
        meaning=rubric.meaning,
        raters=len(raters),
        photos=len(photos),
        finished=len(ratings),
        unfinished=finished.size - len(ratings),
        scores=scores,
    )


def _one_file_a_rater(key: Key, paths: list[Path]) -> list[Answers]:
    """In a fixed order, so that the order of the files does not move the intervals."""
    read: dict[str, tuple[Path, Answers]] = {}
    for path in paths:
        answers = Answers.read(path, key)
        if answers.rater in read:
            raise UsageError(
                f"{read[answers.rater][0]} and {path} are from the same rater; "
                "give only the later download"
            )
        read[answers.rater] = path, answers
    return [read[rater][1] for rater in sorted(read)]


def _arranged(key: Key, raters: list[Answers], criteria: list[str]) -> Numbers:
    """Answers by (rater, item, method, criterion); NaN where none was given."""
    given = np.full((len(raters), len(key.items), len(key.methods), len(criteria)), np.nan)
    for picture, (item, method) in key.pictures().items():
        for rater, answers in enumerate(raters):
            rating = answers.ratings.get(picture, {})
            given[rater, item, key.methods.index(method)] = [
                rating.get(c, np.nan) for c in criteria
            ]
    return given


def _interval(shares: Numbers, rater_of: NDArray[np.intp], photo_of: NDArray[np.intp]) -> Numbers:
    """A 95% interval for the mean of ratings in 0..1, by a Bayesian bootstrap.

    Ratings by one person, or of one photo, are not independent, so raters and photos are
    reweighted whole. Half a photo's weight at each end of the scale keeps unanimous answers from
    claiming certainty; for one rater's yes or no, that makes it the Jeffreys interval.
    """
    sums = np.zeros((rater_of.max() + 1, photo_of.max() + 1))
    counts = np.zeros_like(sums)
    np.add.at(sums, (rater_of, photo_of), shares)
    np.add.at(counts, (rater_of, photo_of), 1)

    random = np.random.default_rng(0)
    by_rater, by_photo = (random.exponential(size=(DRAWS, n)) for n in sums.shape)
    total, count = ((by_rater @ table * by_photo).sum(axis=1) for table in (sums, counts))
    evidence = by_photo.sum(axis=1)
    bottom, top = random.gamma(0.5, size=(2, DRAWS))
    means = (evidence * total / count + top) / (evidence + bottom + top)
    return np.asarray(np.quantile(means, [0.025, 0.975]))
