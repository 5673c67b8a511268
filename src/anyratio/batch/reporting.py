"""Typed records of a run's results, and the HTML report that is built from them."""

import base64
from pathlib import Path
from typing import NamedTuple

from anyratio.batch import storage
from anyratio.batch.discovery import Input
from anyratio.batch.jobs.base import JobOutput, JobResult, Row
from anyratio.batch.journal import OutputRecord
from anyratio.batch.storage import StoragePath, compute_digest
from anyratio.batch.writer import OutputDirectory, Ownership
from anyratio.report import Preview, Report, read_embedded_previews


class ResultRecord(NamedTuple):
    """One result of a run: computed, failed or skipped."""

    part: str
    output: OutputRecord
    source_digest: str | None
    is_skipped: bool
    preview: Preview | None = None

    def format_row(self, item: Input, directory: OutputDirectory) -> Row:
        files = self.output.files
        path = directory.format_path(files[0].name) if files else None
        return self.output.row | {"input": item.name, "output": path, "skipped": self.is_skipped}

    def compute_preview_key(self) -> str:
        digests = [file.digest for file in self.output.files[:1]]
        values = self.source_digest, digests, self.output.row.get("review")
        return compute_digest(ascii(values).encode())[:16]


class RunReport:
    """Skipped results take their previews from the previous report, or else from their files.

    Previews are not cached elsewhere: they show uncropped photos, and a hidden cache would be
    published by users who expect deleting the report to remove them.
    """

    def __init__(self, directory: OutputDirectory) -> None:
        self._directory, self._page = directory, Report(str(directory.path))
        path = directory.path / "report.html"
        try:
            self._cached = (
                read_embedded_previews(path.read_bytes()) if storage.get_stamp(path) else {}
            )
        except OSError:
            self._cached = {}

    def has_previews(self, records: list[ResultRecord]) -> bool:
        return all(record.compute_preview_key() in self._cached for record in records)

    def restore_previews(
        self, skipped: list[ResultRecord], rebuilt: JobResult | None
    ) -> tuple[list[ResultRecord], bytes | None]:
        """Return `skipped` with previews, and the source's preview. `rebuilt` is in that order."""
        source, records = None, []
        for index, record in enumerate(skipped):
            source, preview = self._cached.get(record.compute_preview_key(), (None, None))
            if rebuilt:
                source, preview = rebuilt.source_preview, rebuilt.outputs[index].preview
                mask = record.output.inpainting_mask
                preview = preview and Preview(
                    preview.image, base64.b64decode(mask) if mask else None
                )
            records.append(record._replace(preview=preview))
        return records, source

    def add_input(self, rows: list[Row], records: list[ResultRecord], source: bytes | None) -> None:
        keys = [record.compute_preview_key() if record.source_digest else "" for record in records]
        self._page.add_photo(rows, source, [record.preview for record in records], keys)

    def write(self) -> StoragePath:
        directory = self._directory
        item = Input(directory.path / "report", Path())
        output = JobOutput("report", {}, {".html": self._page.render_html()})
        [file] = directory.write(item, output, Ownership(directory.compute_route(item)))
        return directory.path / file.name
