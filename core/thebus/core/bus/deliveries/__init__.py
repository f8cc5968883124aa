"""A message's way through one subscription: waiting, leased, finished or dead."""
