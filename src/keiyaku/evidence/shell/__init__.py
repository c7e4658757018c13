"""Reading and rewriting shell scripts."""
