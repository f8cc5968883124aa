"""The in-app channel, as its recipient sees it."""
