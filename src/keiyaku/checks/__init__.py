"""Running one command on one commit. Nothing here knows what a contract is."""
