"""Each command parses its arguments, calls a library and prints the result."""
