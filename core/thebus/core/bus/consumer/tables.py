from datetime import datetime

from sqlalchemy import BigInteger, ForeignKey, Index, Integer

from thebus.core.base.tables import TIME, Table, column


class ProcessRow(Table, table=True):
    """A server process, for as long as it keeps saying that it is alive."""

    __tablename__ = "processes"

    id: int = column(BigInteger, primary_key=True, autoincrement=False)
    alive_until: datetime = column(TIME)


class TurnRow(Table, table=True):
    """The one process that runs a subscription."""

    __tablename__ = "turns"
    __table_args__ = (Index("turns_by_process", "process_id"),)

    subscription_id: int = column(Integer, primary_key=True, autoincrement=False)
    process_id: int = column(BigInteger, ForeignKey("processes.id", ondelete="cascade"))
