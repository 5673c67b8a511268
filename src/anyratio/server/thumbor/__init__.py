"""The URL scheme of thumbor, served from the photo directory."""
