"""One photo's subject map, faces and focal point."""

from dataclasses import dataclass
from pathlib import Path

from anyratio import api
from anyratio.batch.jobs.base import Job, JobOutput, JobResult
from anyratio.batch.signature import compute_signature
from anyratio.batch.storage import FileContent
from anyratio.core import serialization
from anyratio.core.limits import MAX_PIXELS
from anyratio.image_io.encoding import encode_map
from anyratio.perception.finder import load_finder

SUBJECT_VERSION = 1


@dataclass(frozen=True)
class SubjectJob(Job):
    weights: Path | None = None
    max_pixels: int = MAX_PIXELS

    def __call__(self, path: Path) -> JobResult:
        scene = api.analyse(path, finder=load_finder(self.weights), max_pixels=self.max_pixels)
        fields = {"size": scene.size, "faces": scene.faces, "focus": scene.focus}
        document = serialization.dumps({"version": SUBJECT_VERSION, **fields})
        files: dict[str, FileContent] = {
            "_subject.png": encode_map(scene.subject),
            "_subject.json": f"{document}\n".encode(),
        }
        row = {"input": str(path), "output": None, **fields, "error": None}
        signature = compute_signature(scene.proxy, path)
        return JobResult([JobOutput("subject", row, files)], signature=signature)

    def make_failure(self, path: Path, error: str) -> JobResult:
        row = {"input": str(path), **dict.fromkeys(["output", "size", "faces", "focus"])}
        return JobResult([JobOutput("subject", row | {"error": error}, {})])
