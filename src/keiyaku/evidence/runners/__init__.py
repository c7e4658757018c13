"""Reading what test runners report."""
