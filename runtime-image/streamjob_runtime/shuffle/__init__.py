"""Partitions map output and transfers it to reducers."""
