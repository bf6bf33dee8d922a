"""Mappers, combiners and reducers: the Program interface and its implementations."""
