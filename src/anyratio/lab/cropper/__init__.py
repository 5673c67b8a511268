"""Training, evaluation and export of croppers: the GenCrop family and the shipped composer."""
