"""What counts as a test, and whether the target's tests still hold."""
