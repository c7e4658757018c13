"""The merge queue, which moves the target to work that was verified."""
