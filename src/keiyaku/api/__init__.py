"""The public SDK, which is also the one table of operations that every face uses."""
