"""One photo's subject map, faces and focal point."""

from dataclasses import dataclass
from pathlib import Path

from anyratio import api
from anyratio.batch.job import Done, Job, Outcome
from anyratio.core import stored
from anyratio.core.limits import MAX_PIXELS
from anyratio.perceive.finder import load_finder
from anyratio.photo.write import encode_map

SUBJECT_VERSION = 1


@dataclass(frozen=True)
class SubjectJob(Job):
    weights: Path | None = None
    max_pixels: int = MAX_PIXELS

    def __call__(self, path: Path) -> Done:
        scene = api.analyse(path, finder=load_finder(self.weights), max_pixels=self.max_pixels)
        found = {"size": scene.size, "faces": scene.faces, "focus": scene.focus}
        files = {
            "_subject.png": encode_map(scene.subject),
            "_subject.json": f"{stored.dumps({'version': SUBJECT_VERSION, **found})}\n".encode(),
        }
        row = {"input": str(path), "output": None, **found, "error": None}
        return Done([Outcome("subject", row, files)])

    def failed(self, path: Path, error: str) -> Done:
        unknown = dict.fromkeys(["output", "size", "faces", "focus"])
        return Done([Outcome("subject", {"input": str(path), **unknown, "error": error}, {})])
