"""A run's report, with the results that it skipped as well as those that it made."""

import base64
from pathlib import Path

from anyratio.batch import storage
from anyratio.batch.discovery import Input
from anyratio.batch.jobs.base import JobOutput, Row
from anyratio.batch.resume import Result, Standing
from anyratio.batch.storage import StoragePath, compute_digest
from anyratio.batch.task import Performed
from anyratio.batch.writer import OutputFolder
from anyratio.report import Preview, Report, pictures_in


def _key(photo: str | None, result: Result) -> str:
    files = [file.digest for file in result.files[:1]]
    return compute_digest(ascii((photo, files, result.row.get("review"))).encode())[:16]


class RunReport:
    """Skipped results take their pictures from the last report, or else from their files.

    Pictures are kept nowhere else: they show whole photos, and a hidden cache would be published
    by people who thought that deleting the report had removed them.
    """

    def __init__(self, out: OutputFolder) -> None:
        self._out, self._page = out, Report(str(out.folder))
        last = out.folder / "report.html"
        try:
            self._earlier = pictures_in(last.read_bytes()) if storage.stamp(last) else {}
        except OSError:
            self._earlier = {}

    def has_pictures(self, standing: Standing) -> bool:
        return all(_key(standing.digest, x) in self._earlier for x in standing.results())

    def add(
        self,
        rows: list[Row],
        standing: Standing | None,
        performed: Performed | None,
        made: dict[str, list[Result]],
    ) -> None:
        source, skipped, fresh = None, [], {}
        for index, result in enumerate(standing.results() if standing else ()):
            key = _key(standing and standing.digest, result)
            source, preview = self._earlier.get(key, (None, None))
            if performed and performed.shown:
                source, remade = performed.shown.source_preview, performed.shown.outputs[index]
                painted = base64.b64decode(result.painted) if result.painted else None
                preview = remade.preview and Preview(remade.preview.picture, painted)
            skipped.append((key, preview))
        if performed:
            source = performed.done.source_preview or source
            results = {part: iter(each) for part, each in made.items()}
            for outcome in performed.done.outputs:
                key = _key(performed.digest, next(results[outcome.part])) if made else ""
                fresh[id(outcome.row)] = key, outcome.preview
        shown = [skipped.pop(0) if row["skipped"] else fresh[id(row)] for row in rows]
        self._page.add(rows, source, [preview for _, preview in shown], [key for key, _ in shown])

    def write(self) -> StoragePath:
        itself = Input(self._out.folder / "report", Path())
        written = self._out.write(itself, JobOutput("report", {}, {".html": self._page.html()}))
        self._out.ledger.flush()
        return self._out.folder / written[0].name
