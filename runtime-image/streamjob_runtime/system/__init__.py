"""Operating system services: threads, cgroups, resource limits and start-up."""
