"""Trains the anatomy network and the detector on scenes painted as they are needed."""
