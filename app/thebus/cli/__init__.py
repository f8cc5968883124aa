"""The `thebus` command."""
