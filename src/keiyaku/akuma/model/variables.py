"""The variables that Keiyaku sets for a worker."""

ACTOR_VARIABLE = "KEIYAKU_ACTOR_ID"
MAILBOX_VARIABLE = "KEIYAKU_MAILBOX"
