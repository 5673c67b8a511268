"""Training, export and evaluation. Outside this package, only the diffusion painter needs torch."""
