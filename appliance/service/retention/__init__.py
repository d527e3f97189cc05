"""Archives finished scans, and deletes what has grown old."""
