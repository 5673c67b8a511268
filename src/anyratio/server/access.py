"""Who may ask: Host, Origin, token and signature, all checked before a body is read."""

import base64
import contextlib
import hmac
import os
import re

from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection

from anyratio.server.config import TOKEN_VARIABLE, ServerConfig, address, is_loopback
from anyratio.server.signing import RENDITIONS, signature

_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::[0-9]+)?")
# Basic makes a browser ask for the token and then send it with all of the page's requests.
_CHALLENGE = {"WWW-Authenticate": 'Basic realm="anyratio: the password is the token"'}


def check_access(request: HTTPConnection, config: ServerConfig) -> None:
    host = request.headers.get("host", "").lower()
    if not _known_host(host, config):
        raise HTTPException(400, f"host {host!r} is not allowed; see --allow-host")
    origin = request.headers.get("origin")
    own = f"http://{host}", f"https://{host}"
    if origin is not None and origin.lower() not in (*own, *config.allowed_origins):
        raise HTTPException(403, f"origin {origin!r} is not allowed; see --allow-origin")

    path = request.scope["path"]
    if path == "/health" or not (config.token or config.signing_key):
        return
    if config.token and hmac.compare_digest(_offered_token(request), os.fsencode(config.token)):
        return
    if config.signing_key and path.startswith(RENDITIONS):
        url, _, offered = request.scope["query_string"].rpartition(b"&sig=")
        right = signature(config.signing_key, request.scope["raw_path"] + b"?" + url)
        if not hmac.compare_digest(offered, right.encode()):
            raise HTTPException(403, "the URL's signature is missing or wrong")
    elif config.token:
        raise HTTPException(401, "send the token as 'Authorization: Bearer TOKEN'", _CHALLENGE)
    else:
        raise HTTPException(403, f"without {TOKEN_VARIABLE}, only signed renditions are served")


def _known_host(header: str, config: ServerConfig) -> bool:
    """Another site can point a name of its own at this server, so names must be known."""
    match = _HOST.fullmatch(header)
    if not match:
        return False
    name = match[1] or match[2]
    by_address = address(name) is not None and not is_loopback(config.host)
    return by_address or is_loopback(name) or name in (config.host.lower(), *config.allowed_hosts)


def _offered_token(request: HTTPConnection) -> bytes:
    scheme, _, value = request.headers.get("authorization", "").encode("latin-1").partition(b" ")
    if scheme.lower() == b"basic":
        with contextlib.suppress(ValueError):
            return base64.b64decode(value).partition(b":")[2]
    return value.strip() if scheme.lower() == b"bearer" else b""
