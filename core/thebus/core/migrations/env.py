"""Alembic runs this, on the connection and within the transaction that `migrate` holds."""

from alembic import context

from thebus.core.base.tables import SCHEMA

context.configure(connection=context.config.attributes["connection"], version_table_schema=SCHEMA)
context.run_migrations()
