#!/usr/bin/env python3
"""Mapper: one `word<TAB>1` record for every word."""

import sys

for line in sys.stdin:
    for word in line.split():
        print(f"{word}\t1")
