from datetime import datetime

from sqlalchemy import BigInteger, Integer, Text

from thebus.core.base.tables import TIME, Table, column, identity


class PushFailureRow(Table, table=True):
    __tablename__ = "push_failures"

    subscription_id: int = column(Integer, primary_key=True)
    id: int = identity()
    at: datetime = column(TIME)
    message_id: int = column(BigInteger)
    attempt: int = column(Integer)
    status: int | None = column(Integer, null=True)
    duration_ms: int = column(Integer)
    response: str = column(Text)
    error: str = column(Text)
