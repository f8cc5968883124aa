"""What all tables share."""

from typing import Any

from sqlalchemy import (
    ARRAY,
    JSON,
    BigInteger,
    Column,
    DateTime,
    Identity,
    Integer,
    MetaData,
    Text,
    func,
)
from sqlalchemy.orm import registry
from sqlalchemy.types import TypeEngine
from sqlmodel import Field, SQLModel

SCHEMA = "thebus"
MAX_ID = 2**63 - 1
NOW = func.thebus.now(type_=DateTime(timezone=True))

TIME = DateTime(timezone=True)
KEY = Text(collation="C")


class Document(JSON):
    """`jsonb` would reorder keys and refuse NUL."""

    def compare_values(self, x: Any, y: Any) -> bool:
        # To Python, true equals 1, so a change from one to the other would not be saved.
        return repr(x) == repr(y)


DOCUMENT = Document(none_as_null=True)

metadata = MetaData(
    schema=SCHEMA,
    naming_convention={
        "pk": "%(table_name)s_pk",
        "fk": "%(table_name)s_%(column_0_name)s_fk",
        "uq": "%(table_name)s_%(column_0_N_name)s_unique",
        "ck": "%(table_name)s_%(constraint_name)s",
    },
)


class Table(SQLModel, registry=registry(metadata=metadata)):
    pass


def column(
    kind: type[TypeEngine[Any]] | TypeEngine[Any], *rules: Any, null: bool = False, **options: Any
) -> Any:
    """A field that gets its value from the caller or the database."""
    return Field(default=None, sa_column=Column(kind, *rules, nullable=null, **options))


def identity(kind: type[TypeEngine[int]] = BigInteger) -> Any:
    return column(kind, Identity(), primary_key=True)


def created() -> Any:
    return column(TIME, default=NOW)


class Installed(Table, table=True):
    """Which edition of the SQL functions the database holds."""

    __tablename__ = "installed"

    checksum: str = column(Text, primary_key=True)
    release: list[int] = column(ARRAY(Integer))
