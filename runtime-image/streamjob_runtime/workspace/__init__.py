"""A script's working directory, with the job's files and Python packages."""
