"""Deciding whether a delivery, merged onto the target, passes its checks."""
