"""The HTML dashboard, which `streamjob ui` serves and `streamjob report` writes to a file."""
