"""Pure readers of shell commands and test reports."""
