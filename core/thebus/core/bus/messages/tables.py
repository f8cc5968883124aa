from datetime import datetime

from sqlalchemy import ARRAY, BigInteger, Index, Integer, LargeBinary, Text, text

from thebus.core.base.tables import KEY, TIME, Table, column, identity


class MessageRow(Table, table=True):
    __tablename__ = "messages"
    __table_args__ = (
        Index(
            "messages_by_idempotency_key",
            *("idempotency_key", "topic_id"),
            unique=True,
            postgresql_where=text("idempotency_key is not null"),
        ),
    )

    topic_id: int = column(Integer, primary_key=True)
    id: int = column(BigInteger, primary_key=True, autoincrement=False)
    # Never falls as ids rise within a topic, so a time can be found without an index.
    published_at: datetime = column(TIME)
    # Bytes of everything that a consumer gets.
    size: int = column(Integer)
    producer: str = column(Text)
    idempotency_key: str | None = column(KEY, null=True)
    ordering_key: str | None = column(KEY, null=True)
    traceparent: str | None = column(Text, null=True)
    # A JSON object.
    headers: bytes | None = column(LargeBinary, null=True)
    routed_to: list[int] = column(ARRAY(Integer))
    # Subscriptions made later that have had it by replay. The only column that changes.
    replayed_to: list[int] | None = column(ARRAY(Integer), null=True)
    payload: bytes = column(LargeBinary)


class TopicTallyRow(Table, table=True):
    """A change in a topic's size. Appended, so that no row is contended, and folded later."""

    __tablename__ = "topic_tallies"

    topic_id: int = column(Integer, primary_key=True)
    id: int = identity()
    messages: int = column(BigInteger)
    bytes: int = column(BigInteger)
