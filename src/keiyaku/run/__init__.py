"""The unattended loop: brief a worker, deliver its work, and go back to it with what failed."""
