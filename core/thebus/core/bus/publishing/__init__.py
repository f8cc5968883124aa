"""Accepts messages and routes them to subscriptions."""
