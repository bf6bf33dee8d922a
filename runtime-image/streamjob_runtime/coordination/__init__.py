"""Schedules tasks among workers through storage, with no knowledge of MapReduce."""
