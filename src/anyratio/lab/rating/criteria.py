"""The rating questions, modeled on each paper's human study."""

from dataclasses import dataclass

from anyratio.core.errors import UsageError


@dataclass(frozen=True)
class Criterion:
    name: str
    question: str
    guidance: str


@dataclass(frozen=True)
class Rubric:
    instructions: str
    choices: tuple[str, ...]  # an answer is an index into these
    meaning: str  # of the mean answer
    criteria: tuple[Criterion, ...]


RUBRICS = {
    "prunerepaint": Rubric(
        instructions="Each version gives the original a new shape. Score it from 0 (worst) to "
        "3 (best) on every question, judging each question by itself.",
        choices=("0", "1", "2", "3"),
        meaning="mean score from 0 to 3; higher is better",
        criteria=(
            Criterion(
                "completeness",
                "Is the important content all there?",
                "3: nothing that matters is lost. 0: the main content is cut away.",
            ),
            Criterion(
                "deformation",
                "Does the important content keep its shape?",
                "3: true proportions. 0: badly squeezed, stretched or bent.",
            ),
            Criterion(
                "smoothness",
                "Do neighbouring areas join up?",
                "3: no break anywhere. 0: obvious tears, steps or patches.",
            ),
            Criterion(
                "aesthetics",
                "Is it a pleasing image as a whole?",
                "3: well composed, and its parts belong together. 0: jarring.",
            ),
        ),
    ),
    "gencrop": Rubric(
        instructions="Each version is a crop of the original. Say which mistakes it makes. "
        "A crop may make several, or none.",
        choices=("0 no", "1 yes"),
        meaning="fraction of crops that make the mistake; lower is better",
        criteria=(
            Criterion(
                "subject_cut",
                "Does an edge slice a subject awkwardly?",
                "At a joint or the chin, say, or clipping hands or feet. Check every subject.",
            ),
            Criterion(
                "scene_cut",
                "Does an edge slice something else awkwardly?",
                "Such as a held object, a reflection or a bystander, left distractingly partial.",
            ),
            Criterion(
                "negative_space",
                "Is the room around the subject wrong?",
                "None at all, or loose one way and cramped the other. A gaze may want extra room.",
            ),
            Criterion(
                "edge_clutter",
                "Does something at the border pull the eye?",
                "Count it if a slightly different crop would have dropped it or taken it in whole.",
            ),
            Criterion(
                "imbalance",
                "Is the image lopsided?",
                "A symmetry just missed, or the interest pushed too far to one side.",
            ),
        ),
    ),
}


def get_rubric(name: str) -> Rubric:
    """Return the rubric called ``name``.

    Raises:
        UsageError: There is none.
    """
    if name not in RUBRICS:
        raise UsageError(f"criteria {name!r} is not one of {', '.join(RUBRICS)}")
    return RUBRICS[name]
