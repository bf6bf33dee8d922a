"""The Kubernetes operator: runs StreamingJobs as Indexed Jobs and writes their status."""
