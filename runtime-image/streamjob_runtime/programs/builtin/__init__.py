"""The built-in programs, which run without a child process."""
