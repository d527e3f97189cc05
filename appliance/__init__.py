"""The product: scans in, verdicts out."""
