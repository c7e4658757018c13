"""A contract's worktree: what it holds, and how it is repaired and removed."""
