"""Topics and subscriptions, with their schemas and filters."""
