"""The variables that Keiyaku sets for a worker."""

MAILBOX_VARIABLE = "KEIYAKU_MAILBOX"
