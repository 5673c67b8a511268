"""Write a run's learning curves as CSV and PNG."""

import csv
import io
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from anyratio.image_io.encoding import write_output_file
from anyratio.lab.contact_sheet import draw_contact_sheet

_PANEL_SIZE, _PANEL_PADDING = (300, 160), 10


def _draw_panel(name: str, values: list[float]) -> tuple[Image.Image, str]:
    panel = Image.new("RGB", _PANEL_SIZE, "#f2f2f2")
    heights = (max(values) - np.array(values)) / (np.ptp(values) or 1)
    fractions = np.c_[np.linspace(0, 1, len(values)), heights]
    points = _PANEL_PADDING + fractions * np.subtract(_PANEL_SIZE, 2 * _PANEL_PADDING)
    draw = ImageDraw.Draw(panel)
    draw.line(points.ravel().tolist(), "#1f5fbf", 2)
    draw.circle(points[-1].tolist(), 3, "#1f5fbf")
    return panel, f"{name}: {values[0]:.3f} to {values[-1]:.3f}"


def write_curves(run_directory: Path, history: list[dict[str, float]]) -> None:
    """Write ``curves.csv`` and ``curves.png``. ``history`` has one row for each epoch."""
    table = io.StringIO()
    writer = csv.DictWriter(table, list(history[0]))
    writer.writeheader()
    writer.writerows({name: round(value, 5) for name, value in row.items()} for row in history)
    write_output_file(run_directory / "curves.csv", table.getvalue().encode())
    names = [name for name in history[0] if name != "epoch"]
    panels = [[_draw_panel(name, [row[name] for row in history])] for name in names]
    buffer = io.BytesIO()
    draw_contact_sheet(panels, _PANEL_SIZE[1], 1000).save(buffer, "PNG")
    write_output_file(run_directory / "curves.png", buffer.getvalue())
