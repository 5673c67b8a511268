"""The work on one input file."""
