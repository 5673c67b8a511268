"""Signed rendition URLs, which let a browser request one image and nothing else."""

import hmac
import os
from urllib.parse import quote, urlencode

RENDITIONS_PREFIX = "/renditions/"


def compute_signature(key: str, url: bytes) -> str:
    """``url`` is the path and query exactly as they are sent, up to ``&sig=``."""
    return hmac.new(os.fsencode(key), url, "sha256").hexdigest()


def rendition_url(path: str, to: str, *, key: str | None = None, **parameters: object) -> str:
    """Build the URL of a rendition.

    Args:
        path: The photo's path under ``--folder``, with forward slashes.
        to: One target.
        key: The server's signing key. Without it the URL is unsigned.
        **parameters: Other query parameters. Underscores in their names become hyphens.

    Returns:
        The percent-encoded path and query, starting with "/renditions/".
    """
    query = {name.replace("_", "-"): value for name, value in parameters.items()}
    url = f"{RENDITIONS_PREFIX}{quote(path)}?{urlencode({'to': to, **query}, doseq=True)}"
    return f"{url}&sig={compute_signature(key, url.encode())}" if key else url
