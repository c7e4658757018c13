"""Lines of a change that somebody should look at. Each kind is found by one pure rule."""
