"""Signed rendition URLs, which let a browser ask for one picture and nothing else."""

import hmac
import os
from urllib.parse import quote, urlencode

RENDITIONS_PREFIX = "/renditions/"


def compute_signature(key: str, url: bytes) -> str:
    """``url`` is the path and query exactly as they are sent, up to ``&sig=``."""
    return hmac.new(os.fsencode(key), url, "sha256").hexdigest()


def rendition_url(path: str, to: str, *, key: str | None = None, **parameters: object) -> str:
    """The URL, from its first slash, of a photo in the served folder. ``key`` signs it."""
    named = {name.replace("_", "-"): value for name, value in parameters.items()}
    url = f"{RENDITIONS_PREFIX}{quote(path)}?{urlencode({'to': to, **named}, doseq=True)}"
    return f"{url}&sig={compute_signature(key, url.encode())}" if key else url
