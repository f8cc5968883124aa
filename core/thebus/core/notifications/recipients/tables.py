from datetime import datetime
from typing import Any
from uuid import UUID

from sqlalchemy import ARRAY, CheckConstraint, Text, Uuid
from sqlalchemy.dialects.postgresql import JSONB

from thebus.core.base.tables import DOCUMENT, Table, column, created


class RecipientRow(Table, table=True):
    """An erased person keeps a row, with nothing in it, so that late events cannot revive them."""

    __tablename__ = "recipients"
    __table_args__ = (CheckConstraint("status in ('Active', 'Blocked', 'Deleted')", "status"),)

    id: UUID = column(Uuid, primary_key=True)
    status: str = column(Text, server_default="Active")
    name: str | None = column(Text, null=True)
    tenant_id: str | None = column(Text, null=True)
    locale: str | None = column(Text, null=True)
    time_zone: str | None = column(Text, null=True)
    email: str | None = column(Text, null=True)
    phone: str | None = column(Text, null=True)
    telegram_chat_id: str | None = column(Text, null=True)
    # For each field, the version of the event that set it.
    versions: dict[str, int] = column(JSONB, server_default="{}")
    # Addresses that a provider has said do not exist.
    gone: list[str] = column(ARRAY(Text), server_default="{}")
    settings: dict[str, Any] | None = column(JSONB, null=True)


class DeviceRow(Table, table=True):
    __tablename__ = "devices"

    recipient_id: UUID = column(Uuid, primary_key=True)
    id: UUID = column(Uuid, primary_key=True)
    target: dict[str, Any] = column(DOCUMENT)
    created_at: datetime = created()
