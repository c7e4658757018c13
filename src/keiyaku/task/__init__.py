"""Tasks: what is to be done, and in what order. The Markdown files are the truth."""
