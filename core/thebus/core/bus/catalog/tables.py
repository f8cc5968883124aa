from datetime import datetime
from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    CheckConstraint,
    ForeignKey,
    Index,
    Integer,
    Sequence,
    Text,
)

from thebus.core.base.tables import DOCUMENT, KEY, Table, column, created, identity, metadata

MESSAGE_IDS = Sequence("message_ids", metadata=metadata)
QUEUE_NUMBERS = Sequence("queue_numbers", metadata=metadata, data_type=Integer)


class TopicRow(Table, table=True):
    """Its row lock orders everything that adds messages to the topic or its subscriptions."""

    __tablename__ = "topics"

    id: int = identity(Integer)
    name: str = column(KEY, unique=True)
    retention_days: int = column(Integer)
    payload_schema: dict[str, Any] | None = column(DOCUMENT, null=True)
    # Rises with each change to the topic or its subscriptions, to expose a stale cache.
    version: int = column(Integer, default=0)
    created_at: datetime = created()
    # Where retention has got to, and when it last began from the start.
    retention_cursor: int = column(BigInteger, default=0)
    retention_began_at: datetime = created()


class SubscriptionRow(Table, table=True):
    __tablename__ = "subscriptions"
    __table_args__ = (
        Index("subscriptions_by_topic", "topic_id"),
        CheckConstraint("mode in ('pull', 'push', 'dispatch', 'contacts', 'trigger')", "mode"),
        CheckConstraint(
            "mode <> 'push' or (endpoint_url || push_secret) is not null", "push_has_address"
        ),
        CheckConstraint(
            "mode <> 'push' or push_timeout_seconds < lease_seconds", "push_fits_lease"
        ),
    )

    id: int = identity(Integer)
    name: str = column(KEY, unique=True)
    topic_id: int = column(Integer, ForeignKey("topics.id"))
    # Its runs, leases and chains carry this number. A purge takes a new one.
    queue: int = column(Integer, default=QUEUE_NUMBERS.next_value(), unique=True)
    # Messages with lower ids were published before it existed.
    since_id: int = column(BigInteger, default=MESSAGE_IDS.next_value())
    mode: str = column(Text)
    max_attempts: int = column(Integer)
    lease_seconds: int = column(Integer)
    retry: dict[str, int] | None = column(DOCUMENT, null=True)
    filter: dict[str, Any] | None = column(DOCUMENT, null=True)
    # Rises with each change, which ends a consumer's back-off.
    revision: int = column(Integer, server_default="0")
    paused: bool = column(Boolean, default=False)
    endpoint_url: str | None = column(Text, null=True)
    push_timeout_seconds: int = column(Integer)
    max_concurrency: int = column(Integer)
    push_secret: str | None = column(Text, null=True)
    created_at: datetime = created()
