"""Code that runs inside a project's own runners, so it imports nothing of Keiyaku's."""
