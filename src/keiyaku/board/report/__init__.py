"""The report of a stretch of time, such as a night."""
