"""Checkouts that are kept from one run to the next. `pool.py` is the way in.

There is one mechanism for every sandbox: a workspace is prepared in place, and before each use it
is compared with a listing of what we put there, and put right.
"""
