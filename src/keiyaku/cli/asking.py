"""Asking the person at the terminal, if there is one."""

import sys

import click

from keiyaku.cli.common import Face


def can_ask(face: Face) -> bool:
    """A question goes to stderr, and so does what it is about."""
    return not face.json and sys.stdin.isatty() and sys.stderr.isatty()


def agrees(question: str) -> bool:
    return click.confirm(question, default=False, err=True)
