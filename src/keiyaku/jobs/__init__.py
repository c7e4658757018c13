"""Jobs: long commands that outlive their callers."""
