"""Stored messages, and reading a topic's history."""
