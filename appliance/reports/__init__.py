"""Renders a result as text, key images, SEG, SR and HTML."""
