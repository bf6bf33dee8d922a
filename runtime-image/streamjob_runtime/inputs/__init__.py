"""Lists the input files of a step, divides them into splits, and reads their records."""
