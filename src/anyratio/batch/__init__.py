"""Many files: finding them, one job for each, workers, and the folder of results."""
