"""The entry points of the background processes."""
