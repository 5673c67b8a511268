"""Datasets, peer tools, timers and result output that the benchmarks share."""
