"""Looking after a World: `doctor`, `reconcile`, `clean` and `install`."""
