"""Error responses: a status, and one JSON object with the cause."""

from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import Response
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from anyratio.core import serialization
from anyratio.core.errors import AnyratioError, LimitError, ModelError


class ErrorBody(BaseModel):
    detail: str


_STATUS_DESCRIPTIONS = {
    400: "The Host is not allowed, or the body is malformed.",
    401: "The token is missing or wrong.",
    403: "The Origin, the signature or a requested option is not allowed.",
    404: "There is no such photo.",
    408: "The upload took too long.",
    413: "The upload's bytes or pixels exceed a limit.",
    422: "A parameter is wrong, the photo cannot be read, or the result would be too large.",
    503: "The queue is full, the work took too long, or a model cannot run.",
}


def describe_errors(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """A route's ``responses``: the given statuses, or all that a route with work can give."""
    content = {"application/json": {"schema": ErrorBody.model_json_schema()}}
    return {
        s: {"content": content, "description": _STATUS_DESCRIPTIONS[s]}
        for s in statuses or _STATUS_DESCRIPTIONS
    }


def make_unavailable_error(cause: str) -> HTTPException:
    return HTTPException(503, cause, {"Retry-After": "1"})


def _convert_to_http_error(error: Exception) -> HTTPException:
    if isinstance(error, HTTPException):
        return error
    if isinstance(error, RequestValidationError):
        causes = (
            f"{'.'.join(map(str, e['loc'][1:] or e['loc']))}: {e['msg']}" for e in error.errors()
        )
        return HTTPException(422, "; ".join(causes))
    if isinstance(error, MemoryError):
        return make_unavailable_error("the server ran out of memory")
    status = 413 if isinstance(error, LimitError) else 503 if isinstance(error, ModelError) else 422
    return HTTPException(status, str(error))


def make_error_response(error: Exception) -> Response:
    http_error = _convert_to_http_error(error)
    # As ASCII, since a cause may quote text that is not valid Unicode.
    body = serialization.dumps({"detail": http_error.detail})
    return Response(body, http_error.status_code, http_error.headers, "application/json")


def register_error_handlers(app: FastAPI) -> None:
    async def handle(request: Request, error: Exception) -> Response:
        return make_error_response(error)

    for error_type in (HTTPException, RequestValidationError, AnyratioError, MemoryError):
        app.add_exception_handler(error_type, handle)
