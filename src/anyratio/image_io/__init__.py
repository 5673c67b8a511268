"""Image files in and out: decoding, orientation, color, metadata and encoding."""
