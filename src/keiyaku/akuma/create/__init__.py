"""Making a worker: from an archetype and a caller's options, or as a fork of another."""
