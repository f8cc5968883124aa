"""The REST API. A route parses, calls the core and formats."""
