"""How scans arrive, and when a series is complete."""
