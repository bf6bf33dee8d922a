"""The input formats: how a file divides into splits and records."""
