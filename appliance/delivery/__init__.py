"""The places that results are sent to."""
