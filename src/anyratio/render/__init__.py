"""Photo and Plan to pixels."""
