"""Access control, admission and request metrics, which wrap every route."""
