"""Removing things: purge, deletion, retention, and releasing leases."""
