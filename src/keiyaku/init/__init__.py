"""Finding the checks and setup of a project, trying them, and writing its settings."""
