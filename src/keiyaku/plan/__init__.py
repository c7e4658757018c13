"""Turning a goal into tasks, by a worker that only reads."""
