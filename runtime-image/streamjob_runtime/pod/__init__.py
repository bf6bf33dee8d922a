"""The container entry point of a worker, and its messages to the operator."""
