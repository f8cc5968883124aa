"""What every call does around its method: check the token, parse, and translate errors."""

import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from thebus.core.access.scopes import Caller
from thebus.core.access.tokens import Tokens
from thebus.core.base import errors

log = logging.getLogger(__name__)

CODES = {
    errors.InvalidError: grpc.StatusCode.INVALID_ARGUMENT,
    errors.UnauthenticatedError: grpc.StatusCode.UNAUTHENTICATED,
    errors.ForbiddenError: grpc.StatusCode.PERMISSION_DENIED,
    errors.NotFoundError: grpc.StatusCode.NOT_FOUND,
    errors.ConflictError: grpc.StatusCode.FAILED_PRECONDITION,
    errors.TemplateMissingError: grpc.StatusCode.FAILED_PRECONDITION,
    errors.UnavailableError: grpc.StatusCode.UNAVAILABLE,
}

Context = grpc.aio.ServicerContext[Any, Any]


@dataclass(slots=True)
class Call:
    caller: Caller
    metadata: dict[str, Any]
    context: Context


def service_handler(
    service: ServiceDescriptor,
    methods: dict[str, Callable[[Any, Call], Awaitable[Any]]],
    tokens: Tokens,
) -> grpc.GenericRpcHandler:
    handlers = {m.name: method_handler(m, methods[m.name], tokens) for m in service.methods}
    return grpc.method_handlers_generic_handler(service.full_name, handlers)


def method_handler(
    method: MethodDescriptor, run: Callable[[Any, Call], Awaitable[Any]], tokens: Tokens
) -> "grpc.RpcMethodHandler[Any, Any]":
    request_class = GetMessageClass(method.input_type)

    # It parses the request itself, since gRPC would report a malformed one as our own failure.
    async def handle(request: bytes, context: Context) -> Any:
        try:
            metadata: dict[str, Any] = dict(context.invocation_metadata() or ())
            caller = tokens.authenticate(metadata.get("authorization"))
            return await run(request_class.FromString(request), Call(caller, metadata, context))
        except DecodeError as error:
            code, message = grpc.StatusCode.INVALID_ARGUMENT, str(error)
        except errors.BusError as error:
            code = next(CODES[kind] for kind in type(error).mro() if kind in CODES)
            message = str(error)
        except grpc.aio.InternalError:
            return None  # a write to a client that has gone
        except Exception:
            log.exception("%s failed", method.full_name)
            code, message = grpc.StatusCode.INTERNAL, "the server failed; its log has the cause"
        return await context.abort(code, message)

    kind = (
        grpc.unary_stream_rpc_method_handler
        if method.server_streaming
        else grpc.unary_unary_rpc_method_handler
    )
    return kind(handle, response_serializer=GetMessageClass(method.output_type).SerializeToString)
