"""The workers' database. All SQL about workers is here."""
