"""Photo to Scene: the proxy, the subject network and what is read from its output."""
