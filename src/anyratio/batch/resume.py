"""What earlier runs have finished for an input, and whether it still stands."""

import base64
import os
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from anyratio.batch import storage
from anyratio.batch.discovery import Input
from anyratio.batch.disk_dict import Table
from anyratio.batch.fetch import bucket_corrections
from anyratio.batch.fingerprint import recipe
from anyratio.batch.jobs.base import Job, JobOutput, Row
from anyratio.batch.journal import Claim
from anyratio.batch.s3 import Url
from anyratio.batch.storage import Stamp, StoragePath, compute_digest
from anyratio.batch.writer import OutputFolder, Written, name_start, owner
from anyratio.config.corrections import MANIFEST_NAME, SIDECAR_SUFFIX, load_corrections

_FEW = 20  # inputs; for more, listing a bucket's folders is quicker than asking about each file


class Result(NamedTuple):
    """One outcome, as the record holds it."""

    label: str
    row: Row  # with "input" and "output" blank, since the record may be published
    files: list[Written]
    painted: str | None  # the report's stencil, in base64; it cannot be made again from the files
    numbered: bool  # another result had its name

    @classmethod
    def of(cls, item: Input, outcome: JobOutput, files: list[Written]) -> "Result":
        painted = outcome.preview and outcome.preview.painted
        return cls(
            outcome.label,
            outcome.row | {"input": None, "output": None},
            files,
            base64.b64encode(painted).decode() if painted else None,
            numbered=bool(outcome.files and files)
            and files[0].name != name_start(item, outcome) + next(iter(outcome.files)),
        )


class Part(NamedTuple):
    recipe: str
    results: list[Result]


class Standing(NamedTuple):
    source: str
    stamp: Stamp | None
    digest: str | None  # of the photo, if it is the one that the record describes
    context: str  # a digest of the photo's corrections and other files
    corrections: dict[str, Any]
    recorded: dict[str, Part]  # every part in the record, wanted by this run or not
    finished: dict[str, Part]  # those that this run wants and need not redo

    def results(self) -> list[Result]:
        return [result for part in self.finished.values() for result in part.results]

    def own_files(self) -> list[Claim] | None:
        """None if any has a number, which only the whole record can settle."""
        results = [result for part in self.recorded.values() for result in part.results]
        if any(result.numbered for result in results):
            return None
        return [
            Claim(file.name, owner(self.source, result.label), file.digest)
            for result in results
            for file in result.files
        ]


def _result(label: str, row: Row, files: list[Any], painted: str | None, numbered: bool) -> Result:
    return Result(label, row, [Written(*file) for file in files], painted, numbered)


def _parts(entry: dict[str, Any]) -> dict[str, Part]:
    try:
        return {
            name: Part(made_by, [_result(*fields) for fields in made])
            for name, (made_by, made) in entry.get("parts", {}).items()
        }
    except (TypeError, ValueError, AttributeError):
        return {}  # damaged, so the work is done again


class Progress:
    def __init__(self, job: Job, out: OutputFolder, input_count: int, *, force: bool) -> None:
        self._job, self._out, self._force = job, out, force
        self._start = str(out.folder / "x")[:-1]
        self._settings = {
            part: recipe(job.select_parts([part]), job.compute_fingerprint())
            for part in job.get_parts()
        }
        self._listed: Table[Stamp | None] | None = Table() if input_count > _FEW else None
        self._fetch = lru_cache(4)(Url.read_bytes)  # a manifest serves its whole folder
        self._recipe = lru_cache(256)(
            lambda part, context: compute_digest(f"{self._settings[part]}{context}".encode())
        )

    def check(self, item: Input) -> Standing:
        source, stamp = self._out.source(item), self._stamp(item.path)
        entry = self._out.ledger.entry(owner(source, ""))
        corrections, context = self._context(item)
        same = stamp is not None and stamp == entry.get("stamp")
        # A copy or a fresh checkout has new times but the same content.
        moved = not same and self._same_content(item.path, stamp, entry)
        recorded = _parts(entry)
        known = entry.get("digest") if same or moved else None
        standing = Standing(source, stamp, known, context, corrections, recorded, {})
        for name in self._settings if known and not self._force else ():
            part = recorded.get(name)
            if part and part.recipe == self._recipe(name, context):
                for files in (result.files for result in part.results):
                    if (current := self._unedited(files)) is None:
                        break
                    moved, files[:] = moved or current != files, current
                else:
                    standing.finished[name] = part
        if moved and len(standing.finished) == len(self._settings):
            self.record(standing, known, {})  # so that the next check is quick again
        return standing

    def record(self, standing: Standing, photo: str | None, made: dict[str, list[Result]]) -> None:
        """Add the parts that were just ``made`` from the photo that has this digest."""
        if not photo:
            return
        parts = dict(standing.recorded) if photo == standing.digest else {}
        parts |= {name: Part(self._recipe(name, standing.context), made[name]) for name in made}
        entry = {"stamp": standing.stamp, "digest": photo, "parts": parts}
        self._out.ledger.finish(owner(standing.source, ""), entry)

    def skipped_row(self, item: Input, result: Result) -> Row:
        where = {"input": item.name, "output": self.output(result.files)}
        return result.row | where | {"skipped": True}

    def output(self, files: list[Written]) -> str | None:
        if not files:
            return None
        on_disk = isinstance(self._out.folder, Path)
        return self._start + (files[0].name.replace("/", os.sep) if on_disk else files[0].name)

    def _same_content(self, photo: StoragePath, stamp: Stamp | None, entry: dict[str, Any]) -> bool:
        same_size = stamp and stamp[:1] == (entry.get("stamp") or [])[:1]
        return bool(same_size) and storage.compute_file_digest(photo) == entry.get("digest")

    def _unedited(self, files: list[Written]) -> list[Written] | None:
        """The files with their present stamps, if all are as they were written."""
        folder, current = self._out.folder, []
        for name, written, was in files:
            now = self._stamp(folder / name if isinstance(folder, Url) else self._start + name)
            if now is None or (
                now != was and storage.compute_file_digest(folder / name) != written
            ):
                return None
            current.append(Written(name, written, now))
        return current

    def _stamp(self, file: StoragePath | str) -> Stamp | None:
        if self._listed is None or not isinstance(file, Url):
            return storage.stamp(file)
        if self._listed.add(f"{file.parent.key}/".encode()):
            for name, stamp in file.parent.entries():
                self._listed[f"{file.parent.key}/{name}".encode()] = stamp
        return self._listed.get(file.key.encode())

    def _context(self, item: Input) -> tuple[dict[str, Any], str]:
        photo, subfolder = item.path, item.subfolder.as_posix()
        if isinstance(photo, Path):
            # Most photos have no corrections, and reading none would take longer than the rest.
            text = str(photo)
            beside = text.removesuffix(photo.name) + MANIFEST_NAME, text + SIDECAR_SUFFIX
            corrected = any(os.access(file, os.F_OK) for file in beside)
            others = load_corrections(photo) if corrected else {}, self._job.get_dependencies(photo)
            return {}, ascii(subfolder) + (recipe(*others) if any(others) else "")
        corrections = bucket_corrections(photo, self._stamp, self._fetch)
        mask = corrections.get("subject")
        return corrections, recipe(subfolder, corrections, mask and self._stamp(mask))
