"""What a sandboxed process sees of git."""
