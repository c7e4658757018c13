"""The journal of each contract, and the pure rules that read it."""
