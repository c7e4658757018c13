"""Akuma: durable background workers on any coding agent."""
