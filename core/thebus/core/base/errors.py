"""What can go wrong, in words for the caller. Each transport maps these to its own codes."""

MAX_MESSAGE = 1000


class BusError(Exception):
    def __init__(self, message: str) -> None:
        # Messages quote the caller's input, and must fit in a gRPC trailer.
        if len(message) > MAX_MESSAGE:
            message = f"{message[: MAX_MESSAGE // 2]} … {message[-MAX_MESSAGE // 2 :]}"
        super().__init__(message)


class InvalidError(BusError):
    """The input is wrong."""


class TooLargeError(InvalidError):
    """The input is past a stated limit of size."""


class UnauthenticatedError(BusError):
    """The token is missing, forged, expired or revoked."""


class ForbiddenError(BusError):
    """The token lacks the scope."""


class NotFoundError(BusError):
    """There is no such thing."""


class ConflictError(BusError):
    """The present state rules the change out."""


class UnavailableError(BusError):
    """The same call may succeed shortly."""
