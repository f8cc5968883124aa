"""The people who are notified: their contacts, settings and devices."""
