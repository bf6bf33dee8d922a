"""Kubernetes objects and conventions that the operator and the client share."""
