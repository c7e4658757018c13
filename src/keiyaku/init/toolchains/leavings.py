"""What setup and checks leave in a worktree, which git must ignore."""

from keiyaku.git.trees import Tree


def notes(tree: Tree, *patterns: str) -> list[str]:
    """One for each of `patterns` that the project's `.gitignore` does not mention."""
    ignored = tree.read(".gitignore") or ""
    return [
        f"add {pattern} to .gitignore, or it will be delivered with the work"
        for pattern in patterns
        if pattern.strip("*./") not in ignored
    ]
