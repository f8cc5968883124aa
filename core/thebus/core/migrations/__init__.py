"""Brings a database up to date: tables by Alembic, then the features' SQL functions."""
