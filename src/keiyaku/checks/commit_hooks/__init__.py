"""The user's `pre-commit` and `commit-msg` hooks, run as `git commit` would, but confined."""
