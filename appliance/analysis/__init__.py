"""From a volume to its anatomy, quality, emboli and measurements."""
