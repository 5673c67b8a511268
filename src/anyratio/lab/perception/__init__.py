"""Training and export of the perception network: subject, text, objects, heads and faces."""
