"""`run --examiner`: a second worker writes hidden tests from the terms, before the work."""
