from sqlalchemy import Integer

from thebus.core.base.tables import Table, column, identity


class RetiredRow(Table, table=True):
    """Something purged or deleted, whose rows a background pass has yet to remove."""

    __tablename__ = "retired"

    id: int = identity()
    queue: int | None = column(Integer, null=True)
    subscription_id: int | None = column(Integer, null=True)
    topic_id: int | None = column(Integer, null=True)
