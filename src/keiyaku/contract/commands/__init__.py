"""What people and workers do to a contract, with one module for each verb."""
