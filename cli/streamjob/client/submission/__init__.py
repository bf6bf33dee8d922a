"""Creates a StreamingJob, with its uploaded files and its Secret. Start at `submit`."""
