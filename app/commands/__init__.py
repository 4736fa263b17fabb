"""The commands. Each imports its work when called, so that `--help` answers at once."""
