"""Batches of records as numpy and Arrow arrays. No function here loops over records in Python."""
