"""What a table stores, and reading it at one version."""
