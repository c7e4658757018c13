"""Each module here is a page, and its list `ROUTES` is mounted by `app`."""
