"""What every feature stands on: the database, batching, wake-ups, passes and errors."""
