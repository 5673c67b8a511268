"""Batch runs: input discovery, jobs, executors and the output directory."""
