"""Making tasks of a forge's issues, and of other tools' files."""
