"""All behaviour. The core checks permissions and imports no transport."""
