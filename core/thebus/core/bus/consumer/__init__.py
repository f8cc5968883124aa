"""Runs a handler on a subscription inside the server."""
