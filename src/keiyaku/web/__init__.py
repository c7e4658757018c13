"""The face for a browser. Its pages call operations, and decide nothing themselves."""
