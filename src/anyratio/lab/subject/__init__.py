"""The version 1 subject finder's network, which exporting a version 1 training run needs."""
