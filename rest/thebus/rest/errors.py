"""Every failure, in the contract's one form."""

from typing import Literal

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from thebus.core.base import errors
from thebus.core.base.models import Model, invalid

Code = Literal[
    "bad_request", "unauthorized", "forbidden", "not_found", "conflict", "internal_error"
]

STATUSES: dict[type[errors.BusError], tuple[int, Code]] = {
    errors.InvalidError: (400, "bad_request"),
    errors.UnauthenticatedError: (401, "unauthorized"),
    errors.ForbiddenError: (403, "forbidden"),
    errors.NotFoundError: (404, "not_found"),
    errors.ConflictError: (409, "conflict"),
    errors.TooLargeError: (413, "bad_request"),
    errors.UnavailableError: (503, "internal_error"),
}
HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


class Error(Model):
    error: Code
    message: str
    """The cause, for people."""


def documented(*kinds: type[errors.BusError]) -> dict[int | str, dict[str, object]]:
    """These errors as a route's `responses`."""
    return {STATUSES[kind][0]: {"model": Error, "description": kind.__doc__} for kind in kinds}


def answer(status: int, code: Code, message: str) -> JSONResponse:
    return JSONResponse({"error": code, "message": message}, status, HEADERS.get(status))


def handle_errors(app: FastAPI) -> None:
    @app.exception_handler(errors.BusError)
    async def ours(request: Request, error: errors.BusError) -> JSONResponse:
        status, code = next(STATUSES[kind] for kind in type(error).mro() if kind in STATUSES)
        return answer(status, code, str(error))

    @app.exception_handler(RequestValidationError)
    async def ill_typed(request: Request, error: RequestValidationError) -> JSONResponse:
        # A place starts with "body" or "query", which is worth saying only when it is all.
        causes = [{**cause, "loc": cause["loc"][1:] or cause["loc"]} for cause in error.errors()]
        return await ours(request, invalid(causes))

    @app.exception_handler(HTTPException)
    async def unrouted(request: Request, error: HTTPException) -> JSONResponse:
        route = f"{request.method} {request.scope['path']}"[:300]
        code: Code = "not_found" if error.status_code == 404 else "bad_request"
        response = answer(error.status_code, code, f"{route}: {error.detail}; see /thebus/docs")
        response.headers.update(error.headers or {})
        return response

    @app.exception_handler(ClientDisconnect)
    async def hung_up(request: Request, error: ClientDisconnect) -> JSONResponse:
        return answer(400, "bad_request", "the client hung up")

    @app.exception_handler(Exception)
    async def unforeseen(request: Request, error: Exception) -> JSONResponse:
        return answer(500, "internal_error", "the server failed; its log has the cause")
