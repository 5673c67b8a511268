"""Every refusal is a status and one JSON object that gives the cause."""

from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import Response
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from anyratio.core import serialization
from anyratio.core.errors import AnyratioError, LimitError, ModelError


class Problem(BaseModel):
    detail: str


_MEANINGS = {
    400: "The Host is not allowed, or the body is malformed.",
    401: "The token is missing or wrong.",
    403: "The Origin, the signature or something asked for is not allowed.",
    404: "There is no such photo.",
    408: "The upload took too long.",
    413: "The upload's bytes or pixels are past a limit.",
    422: "A parameter is wrong, the photo cannot be read, or the result would be too large.",
    503: "The queue is full, the work took too long, or a model cannot run.",
}


def problems(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """A route's ``responses``: the given statuses, or all that a route with work can give."""
    content = {"application/json": {"schema": Problem.model_json_schema()}}
    return {s: {"content": content, "description": _MEANINGS[s]} for s in statuses or _MEANINGS}


def busy(cause: str) -> HTTPException:
    return HTTPException(503, cause, {"Retry-After": "1"})


def as_refusal(error: Exception) -> HTTPException:
    if isinstance(error, HTTPException):
        return error
    if isinstance(error, RequestValidationError):
        causes = (
            f"{'.'.join(map(str, e['loc'][1:] or e['loc']))}: {e['msg']}" for e in error.errors()
        )
        return HTTPException(422, "; ".join(causes))
    if isinstance(error, MemoryError):
        return busy("the server ran out of memory")
    status = 413 if isinstance(error, LimitError) else 503 if isinstance(error, ModelError) else 422
    return HTTPException(status, str(error))


def refusal_response(error: Exception) -> Response:
    refusal = as_refusal(error)
    # As ASCII, since a cause may quote text that is not valid Unicode.
    body = serialization.dumps({"detail": refusal.detail})
    return Response(body, refusal.status_code, refusal.headers, "application/json")


def explain_errors(app: FastAPI) -> None:
    async def handle(request: Request, error: Exception) -> Response:
        return refusal_response(error)

    for kind in (HTTPException, RequestValidationError, AnyratioError, MemoryError):
        app.add_exception_handler(kind, handle)
