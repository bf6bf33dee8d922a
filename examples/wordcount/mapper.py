#!/usr/bin/env python3
"""Print `word<TAB>1` for every word. It reads bytes, so invalid UTF-8 is accepted."""

import sys

for line in sys.stdin.buffer:
    for word in line.split():
        sys.stdout.buffer.write(word + b"\t1\n")
