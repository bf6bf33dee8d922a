"""The external sort."""
