"""Loads a job from a file or from Hadoop's arguments."""
