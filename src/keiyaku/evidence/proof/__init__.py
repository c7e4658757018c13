"""Pure readers for the question whether a test that fails on the target proves anything."""
