"""Contracts: terms, a worktree, gates, and landing."""
