"""Croppers: the GenCrop family and the small shipped composer, trained, scored and exported."""
