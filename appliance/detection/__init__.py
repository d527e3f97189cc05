"""Anatomy, scan quality, emboli and the verdict."""
