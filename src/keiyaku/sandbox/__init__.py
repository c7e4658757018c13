"""What workers, checks, setup commands and jobs may touch.

A `Site` (site.py) starts them all. It builds a `Policy` (policy.py), which says what the process
is meant to have, and hands that to a back end (backends/), which carries it out.
"""
