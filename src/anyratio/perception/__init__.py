"""Analyze a photo's proxy: run the networks and decode their outputs."""
