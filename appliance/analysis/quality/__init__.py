"""Measures what a scan allows to be said about it."""
