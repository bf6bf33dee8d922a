"""The encodings of a program's stdin and stdout."""
