"""The stored models, and the names of their files."""
