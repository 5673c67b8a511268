"""Write results: JSON Lines on stdout, and the same table in Markdown on stderr."""

import json
import sys


def write_table(title, rows):
    """Write one JSON object per row, with the keys `table`, `row` and one per column.

    Args:
        title: The table's name.
        rows: A `{column: number or text}` dict for each row name.
    """
    columns = list(dict.fromkeys(column for row in rows.values() for column in row))
    lines = ["", format_line([title, *columns]), "|---" * (1 + len(columns)) + "|"]
    for name, row in rows.items():
        print(json.dumps({"table": title, "row": name, **row}, default=float), flush=True)
        lines.append(format_line([name, *(format_cell(row.get(c, "")) for c in columns)]))
    print(*lines, sep="\n", file=sys.stderr, flush=True)


def write_comparison(title, values, unit="ms"):
    """Write one value for each row name, and its ratio to the first."""
    first = next(iter(values.values()))
    write_table(title, {name: {unit: x, "Ratio to first": x / first} for name, x in values.items()})


def format_line(cells):
    return f"| {' | '.join(cells)} |"


def format_cell(value):
    if isinstance(value, str):
        return value
    return f"{value:.0f}" if abs(value) >= 1000 else f"{value:.4g}"
