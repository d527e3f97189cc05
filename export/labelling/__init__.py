"""Slow classical anatomy for training scans: lungs by their air, vessels grown from seeds."""
