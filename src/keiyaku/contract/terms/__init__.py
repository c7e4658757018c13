"""What a contract asks for, and the Markdown document that says it."""
