"""Reconciles StreamingJobs."""
