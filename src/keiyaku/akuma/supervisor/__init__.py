"""The process that drives one worker, and how others start, stop and wait for it."""
