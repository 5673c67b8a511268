"""Rendering: a source and a plan in, output frames out."""
