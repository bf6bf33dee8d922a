#!/usr/bin/env python3
"""Print `event<TAB>1` for each row, and count the rows that do not have four fields."""

import csv
import sys

for row in csv.reader(sys.stdin):
    if len(row) == 4:
        print(f"{row[1]}\t1")
    elif len(row) == 1:
        sys.exit(f"expected comma-separated fields, got {row[0]!r}")
    elif row:
        print("reporter:counter:Events,Malformed rows,1", file=sys.stderr)
