"""Topics and subscriptions as callers see them, with their counters."""
