"""The HTTP service and the web editor. ``app.create_app`` needs the server extra."""

from anyratio.server.config import ServerConfig
from anyratio.server.signing import rendition_url

__all__ = ["ServerConfig", "rendition_url"]
