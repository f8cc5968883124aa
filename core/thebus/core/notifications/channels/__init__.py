"""An adapter for each way of reaching a person."""
