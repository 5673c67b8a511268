"""One planning strategy for each method."""
