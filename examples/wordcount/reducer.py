#!/usr/bin/env python3
"""Sum each word's counts. The input is sorted, so the lines of a word are adjacent."""

import sys
from itertools import groupby

records = (line.split(b"\t") for line in sys.stdin.buffer)
for word, group in groupby(records, key=lambda record: record[0]):
    total = sum(int(count) for _, count in group)
    sys.stdout.buffer.write(b"%b\t%d\n" % (word, total))
