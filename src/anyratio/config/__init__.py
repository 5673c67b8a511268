"""Files that people write: named targets and per-photo corrections."""
