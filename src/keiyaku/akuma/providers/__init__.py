"""One provider for each kind of agent, behind the Protocols of `base`."""
