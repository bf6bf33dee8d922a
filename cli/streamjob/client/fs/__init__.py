"""File operations on volumes, buckets and the local file system."""
