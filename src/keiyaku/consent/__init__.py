"""What a person has agreed to for one project, with `keiyaku allow` and `keiyaku trust`."""
