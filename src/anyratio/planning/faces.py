"""Convert face detections to the weighted regions that planners read."""

from typing import NamedTuple

from anyratio.core.geometry import Box
from anyratio.core.scene import MIN_MAIN_FACE_WEIGHT, Scene, cache_per_scene

# Left, top, right and bottom padding, as fractions of the padded box's size.
_CORE_PADDING = (-0.05, 0.06, -0.05, 0)
_HEAD_PADDING = (0.16, 0.14, 0.16, 0.08)
_HEADROOM_PADDING = (0.1, 0.1, 0.1, 0.15)
_BUST_PADDING = (0.3, 0.25, 0.3, 0.35)
_BODY_PADDING = (3, -1.05, 3, 12)


class FaceRegions(NamedTuple):
    """One person's regions, in source pixels. All but ``face`` may extend outside the photo.

    Attributes:
        weight: The person's importance, 0..1.
        face: The detected box.
        core: The part that is certain to be head, for testing contact with a border.
        head: The face with hair, ears and chin.
        headroom: The head with the clearance that a zoomed crop leaves.
        bust: The smallest acceptable portrait.
        body: The area below the chin, which a portrait may lose.
    """

    weight: float
    face: Box
    core: Box
    head: Box
    headroom: Box
    bust: Box
    body: Box

    @property
    def is_main(self) -> bool:
        """Whether this is a main subject rather than a bystander."""
        return self.weight > MIN_MAIN_FACE_WEIGHT


def expand_face_to_head(face: Box) -> Box:
    """Return ``face`` padded to include hair, ears and chin."""
    return face.expand(*_HEAD_PADDING)


@cache_per_scene
def compute_face_regions(scene: Scene) -> list[FaceRegions]:
    """Return the regions of each face, in the order of ``scene.faces``."""
    return [
        FaceRegions(
            weight,
            face,
            core=face.expand(*_CORE_PADDING),
            head=expand_face_to_head(face),
            headroom=expand_face_to_head(face).expand(*_HEADROOM_PADDING),
            bust=face.expand(*_BUST_PADDING),
            body=face.expand(*_BODY_PADDING),
        )
        for face, weight in zip(scene.faces, scene.face_weights, strict=True)
    ]


def select_main_faces(scene: Scene) -> list[FaceRegions]:
    """Return the regions of each face but the bystanders'."""
    return [person for person in compute_face_regions(scene) if person.is_main]
