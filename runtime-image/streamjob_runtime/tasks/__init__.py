"""One attempt of a map or reduce task: connects its input, programs, sort and output."""
