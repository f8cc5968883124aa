"""Notifications: from a service's request to a person's inbox or mailbox, over the bus."""
