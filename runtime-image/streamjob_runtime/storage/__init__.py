"""File systems, volumes and object stores behind the `Location` interface."""
