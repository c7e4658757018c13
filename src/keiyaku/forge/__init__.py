"""Talking to one forge: GitHub, GitLab, or Gitea and Forgejo. Nothing here knows a contract."""
