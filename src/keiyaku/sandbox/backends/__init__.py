"""The back ends, each of which carries out a `Policy` with what one kind of machine has."""
