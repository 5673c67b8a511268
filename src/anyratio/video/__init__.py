"""Reframing of video clips. The modules that import PyAV are loaded on first use."""
