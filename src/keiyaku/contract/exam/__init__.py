"""An examiner's hidden tests: whether they are a sound exam, and what they say of a delivery."""
