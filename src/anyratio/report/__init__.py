"""One offline page for a whole run, with the doubtful results first."""

from anyratio.report.page import Report, pictures_in
from anyratio.report.previews import Preview, result_preview, source_preview

__all__ = ["Preview", "Report", "pictures_in", "result_preview", "source_preview"]
