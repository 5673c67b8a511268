"""The subject finder: one network for subject, faces and lettering."""
