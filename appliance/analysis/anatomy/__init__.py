"""Finds the lungs, the heart and the vessels."""
