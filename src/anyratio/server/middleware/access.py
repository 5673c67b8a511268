"""Access control: Host, Origin, token and signature, all checked before a body is read."""

import base64
import contextlib
import hmac
import os
import re

from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection

from anyratio.server.config import TOKEN_VARIABLE, ServerConfig, is_loopback, parse_ip_address
from anyratio.server.signing import RENDITIONS_PREFIX, compute_signature
from anyratio.server.thumbor.url import SIGNATURE_PATTERN, has_valid_signature

_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::[0-9]+)?")
# Basic makes a browser ask for the token and then send it with all of the page's requests.
_CHALLENGE = {"WWW-Authenticate": 'Basic realm="anyratio: the password is the token"'}


def check_access(request: HTTPConnection, config: ServerConfig) -> None:
    """Raise HTTPException (400, 401 or 403) unless the request is allowed."""
    host = request.headers.get("host", "").lower()
    if not _is_allowed_host(host, config):
        raise HTTPException(400, f"host {host!r} is not allowed; see --allow-host")
    origin = request.headers.get("origin")
    own_origins = f"http://{host}", f"https://{host}"
    if origin is not None and origin.lower() not in (*own_origins, *config.allowed_origins):
        raise HTTPException(403, f"origin {origin!r} is not allowed; see --allow-origin")

    path = request.scope["path"]
    if path == "/health" or not (config.token or config.signing_key):
        return
    if config.token and hmac.compare_digest(_read_token(request), os.fsencode(config.token)):
        return
    if config.signing_key and path.startswith(RENDITIONS_PREFIX):
        url, _, actual = request.scope["query_string"].rpartition(b"&sig=")
        expected = compute_signature(config.signing_key, request.scope["raw_path"] + b"?" + url)
        if not hmac.compare_digest(actual, expected.encode()):
            raise HTTPException(403, "the URL's signature is missing or wrong")
    elif config.signing_key and config.thumbor and re.match(f"/{SIGNATURE_PATTERN}/", path):
        if not has_valid_signature(request.scope["raw_path"], config.signing_key):
            raise HTTPException(403, "the URL's thumbor signature is missing or wrong")
    elif config.token:
        raise HTTPException(401, "send the token as 'Authorization: Bearer TOKEN'", _CHALLENGE)
    else:
        raise HTTPException(403, f"without {TOKEN_VARIABLE}, only signed renditions are served")


def _is_allowed_host(header: str, config: ServerConfig) -> bool:
    """Host names must be listed, which prevents DNS rebinding."""
    match = _HOST.fullmatch(header)
    if not match:
        return False
    name = match[1] or match[2]
    is_ip_allowed = parse_ip_address(name) is not None and not is_loopback(config.host)
    return (
        is_ip_allowed or is_loopback(name) or name in (config.host.lower(), *config.allowed_hosts)
    )


def _read_token(request: HTTPConnection) -> bytes:
    scheme, _, value = request.headers.get("authorization", "").encode("latin-1").partition(b" ")
    if scheme.lower() == b"basic":
        with contextlib.suppress(ValueError):
            return base64.b64decode(value).partition(b":")[2]
    return value.strip() if scheme.lower() == b"bearer" else b""
