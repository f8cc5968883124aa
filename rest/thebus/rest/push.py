"""Looking after push subscriptions."""

from typing import Annotated

from fastapi import Query

from thebus.core.base.models import Id, Model
from thebus.core.bus.catalog.models import PushSecret
from thebus.core.webhooks.failures import CallResult, FailedAttempt
from thebus.core.webhooks.pusher import TestCall
from thebus.rest import routing
from thebus.rest.routing import TheCaller, TheCore

router = routing.router("Push")


class FailedAttempts(Model):
    attempts: list[FailedAttempt]


@router.post("/admin/subscriptions/{name}/push-secret")
async def change_push_secret(core: TheCore, caller: TheCaller, name: str) -> PushSecret:
    """Replace the signing secret. The old one is not used again."""
    return await core.catalog.change_push_secret(caller, name)


@router.post("/admin/subscriptions/{name}/test")
async def test_endpoint(
    core: TheCore, caller: TheCaller, name: str, body: TestCall | None = None
) -> CallResult:
    """Send one signed request, marked `"test": true`, and show what the endpoint answered."""
    return await core.pusher.test(caller, name, body or TestCall())


@router.get("/subscriptions/{name}/attempts")
async def list_failed_attempts(
    core: TheCore,
    caller: TheCaller,
    name: str,
    message_id: Annotated[Id | None, Query(alias="messageId", description="Only its own.")] = None,
    limit: Annotated[int, Query(description="Clamped to 1,000.")] = 50,
) -> FailedAttempts:
    """The latest failed calls, newest first. Needs `sub:NAME` or `read`."""
    return FailedAttempts(attempts=await core.push_failures.latest(caller, name, message_id, limit))
