"""NotificationService."""

from codecs import BOM_UTF8

from thebus.core.runtime import Core
from thebus.rpc.calls import Call
from thebus.v1 import notifications_pb2 as pb


async def enqueue(core: Core, request: pb.EnqueueRequest, call: Call) -> pb.EnqueueResponse:
    fields = {
        "sourceMessageId": request.source_message_id or None,
        "kind": request.kind,
        "recipientUserIds": list(request.recipient_user_ids),
        "payload": request.payload.removeprefix(BOM_UTF8),
        "urgency": request.urgency or None,
        "locale": request.locale or None,
        "channels": list(request.channels) or None,
    }
    result = await core.notifications.enqueuer.enqueue(
        call.caller, fields, None, call.metadata.get("traceparent")
    )
    return pb.EnqueueResponse(**vars(result))
