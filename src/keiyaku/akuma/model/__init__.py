"""The values that describe a worker and its work."""
