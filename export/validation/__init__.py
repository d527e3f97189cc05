"""Validation at a hospital: whole studies, each with a yes or a no, and a report for a committee."""
