"""The gRPC contract, and the Python generated from it."""
