"""Drawing tasks as a graph: which of them are shown, and where each goes. All of it is pure."""
