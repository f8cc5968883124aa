"""Delivers push subscriptions as signed webhooks."""
