"""Reports the probable cause of a script failure, and its fix."""
