"""Scores a model against labelled scans. Nothing here imports torch."""
