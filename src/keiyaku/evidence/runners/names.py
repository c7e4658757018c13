"""Naming tests and their files, so that a name is the same in every checkout."""

import os


def path_within(directory: str, path: str) -> str:
    """`path` as seen from `directory`, or an empty string if it lies outside."""
    whole = os.path.normpath(os.path.join(directory, path))
    if not whole.startswith(f"{directory}/"):
        return ""
    return whole.removeprefix(f"{directory}/")


def join_id(*parts: str | None) -> str:
    return "::".join(part for part in parts if part)
