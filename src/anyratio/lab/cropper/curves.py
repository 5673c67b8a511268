"""A run's curves, as a table and as a picture."""

import csv
import io
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from anyratio.image_io.encoding import write_output_file
from anyratio.lab.contact_sheet import contact_sheet

_SIZE, _BORDER = (300, 160), 10


def _plot(name: str, values: list[float]) -> tuple[Image.Image, str]:
    panel = Image.new("RGB", _SIZE, "#f2f2f2")
    heights = (max(values) - np.array(values)) / (np.ptp(values) or 1)
    shares = np.c_[np.linspace(0, 1, len(values)), heights]
    points = _BORDER + shares * np.subtract(_SIZE, 2 * _BORDER)
    draw = ImageDraw.Draw(panel)
    draw.line(points.ravel().tolist(), "#1f5fbf", 2)
    draw.circle(points[-1].tolist(), 3, "#1f5fbf")
    return panel, f"{name}: {values[0]:.3f} to {values[-1]:.3f}"


def write_curves(run: Path, history: list[dict[str, float]]) -> None:
    """``history`` has one row for each epoch."""
    table = io.StringIO()
    writer = csv.DictWriter(table, list(history[0]))
    writer.writeheader()
    writer.writerows({name: round(value, 5) for name, value in row.items()} for row in history)
    write_output_file(run / "curves.csv", table.getvalue().encode())
    names = [name for name in history[0] if name != "epoch"]
    panels = [[_plot(name, [row[name] for row in history])] for name in names]
    picture = io.BytesIO()
    contact_sheet(panels, _SIZE[1], 1000).save(picture, "PNG")
    write_output_file(run / "curves.png", picture.getvalue())
