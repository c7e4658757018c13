"""The variables that Keiyaku sets for a worker."""

ACTOR_VARIABLE = "KEIYAKU_ACTOR_ID"
CLAUDE_LEAD_VARIABLE = "KEIYAKU_CLAUDE_LEAD"  # Claude Code ran the command that woke it.
MAILBOX_VARIABLE = "KEIYAKU_MAILBOX"
