"""Keeps credentials out of specs and messages."""
