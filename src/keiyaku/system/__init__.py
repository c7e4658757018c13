"""Processes, locks, files and SQLite: what the rest asks of the operating system."""
