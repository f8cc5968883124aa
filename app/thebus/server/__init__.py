"""Puts the parts together: settings, worker processes and the embedded PostgreSQL."""
