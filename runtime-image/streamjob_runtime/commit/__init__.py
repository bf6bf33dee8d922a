"""Validates, replaces and cleans up an output directory."""
