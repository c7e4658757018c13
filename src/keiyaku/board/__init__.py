"""Everything that goes on in a World: the board, and the stream of events."""
