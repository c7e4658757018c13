"""The way out of a sandbox: a proxy to the web, and the ports that the user has opened."""
