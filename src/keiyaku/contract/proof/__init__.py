"""Seeking proof: something that fails on the target, and passes on the delivery."""
