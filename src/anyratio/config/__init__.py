"""User-written files: named targets and per-photo corrections."""
