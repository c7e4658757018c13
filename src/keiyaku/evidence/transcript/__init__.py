"""What a worker's recorded commands and edits prove."""
