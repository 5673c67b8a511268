"""Accuracy against labels and baselines."""
