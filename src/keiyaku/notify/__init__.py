"""Sending notifications, and keeping those that have not got through."""
