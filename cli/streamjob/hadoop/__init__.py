"""Translates Hadoop Streaming's command line into a JobSpec, which has no Hadoop names."""
