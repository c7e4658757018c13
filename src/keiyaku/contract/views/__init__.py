"""Contracts as callers see them."""
