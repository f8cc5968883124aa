"""Stored notifications, and every change of their state."""
