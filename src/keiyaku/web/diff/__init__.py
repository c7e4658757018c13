"""Turning a patch into the lines that the review page shows."""
