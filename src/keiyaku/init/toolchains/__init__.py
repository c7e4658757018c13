"""One module for each toolchain. Its `find` reads the target's files, and runs nothing."""
