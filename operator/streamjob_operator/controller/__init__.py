"""Controller infrastructure for any resource kind."""
