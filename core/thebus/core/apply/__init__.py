"""Makes topics, subscriptions, kinds and templates match a document."""
