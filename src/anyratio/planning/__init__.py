"""Compute a Plan from a Scene and a Target, with no file access and no rendering."""
