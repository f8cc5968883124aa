"""Who changed what, and when."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from sqlmodel import col, select
from sqlmodel.ext.asyncio.session import AsyncSession

from thebus.core.access.scopes import READ, Caller
from thebus.core.access.tables import AuditRow
from thebus.core.base.database import Database
from thebus.core.base.models import Id, Model, clamp

MAX_PAGE = 500


class AuditEntry(Model):
    id: Id
    at: datetime
    actor: str
    """The service that the token was issued to."""
    action: str
    """Such as `subscription.purge`."""
    subject: str
    """The name of what was changed."""
    details: dict[str, Any]
    """What was asked for, less any secret."""


def record(
    session: AsyncSession,
    caller: Caller,
    action: str,
    subject: str,
    details: Mapping[str, Any] | None = None,
) -> None:
    """Add an entry to the transaction that makes the change."""
    session.add(
        AuditRow(actor=caller.service, action=action, subject=subject, details=dict(details or {}))
    )


class Audit:
    def __init__(self, db: Database) -> None:
        self._db = db

    async def entries(self, caller: Caller, from_id: int, limit: int) -> list[AuditEntry]:
        caller.require(READ)
        page = select(AuditRow).where(AuditRow.id >= from_id).order_by(col(AuditRow.id))
        async with self._db.transaction() as session:
            rows = await session.exec(page.limit(clamp(limit, 1, MAX_PAGE)))
            return [AuditEntry.model_validate(row, from_attributes=True) for row in rows]
