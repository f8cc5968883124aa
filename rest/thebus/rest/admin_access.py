"""Tokens and the audit log."""

from typing import Annotated

from fastapi import Query

from thebus.core.access.audit import AuditEntry
from thebus.core.access.tokens import IssuedToken, NewToken, Revocation, Revoked, TokenInfo
from thebus.core.base.models import Id, Model
from thebus.rest import routing
from thebus.rest.routing import TheCaller, TheCore

router = routing.router("Administration")


class TokenList(Model):
    tokens: list[TokenInfo]


class AuditPage(Model):
    entries: list[AuditEntry]


@router.post("/admin/tokens")
async def issue_token(core: TheCore, caller: TheCaller, body: NewToken) -> IssuedToken:
    return await core.tokens.issue(caller, body)


@router.get("/admin/tokens")
async def list_tokens(core: TheCore, caller: TheCaller) -> TokenList:
    """What was issued, without the tokens themselves. Needs `read`."""
    return TokenList(tokens=await core.tokens.issued(caller))


@router.post("/admin/tokens/revoke")
async def revoke_token(core: TheCore, caller: TheCaller, body: Revocation) -> Revoked:
    """Every process refuses the token within a second, and ends its polls and streams."""
    return await core.tokens.revoke(caller, body)


@router.get("/admin/audit")
async def audit_log(
    core: TheCore,
    caller: TheCaller,
    from_id: Annotated[Id, Query(alias="fromId", description="Inclusive.")] = 0,
    limit: Annotated[int, Query(description="Clamped to 500.")] = 50,
) -> AuditPage:
    """Every admin change, requeue and replay, by rising id. Needs `read`."""
    return AuditPage(entries=await core.audit.entries(caller, from_id, limit))
