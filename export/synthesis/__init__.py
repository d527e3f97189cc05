"""Paints clots, and things that only look like them, into real scans."""
