"""Keiyaku's own agent, which archetypes name as `provider: api`."""
