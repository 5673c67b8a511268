"""Image files in and out: decoding, orientation, colour, metadata and encoding."""
