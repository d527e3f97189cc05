"""The `clotwatch` command."""
