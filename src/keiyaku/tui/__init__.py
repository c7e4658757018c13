"""The live board, for a person."""
