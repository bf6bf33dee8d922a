"""Writes the part files and side files of a task attempt."""
