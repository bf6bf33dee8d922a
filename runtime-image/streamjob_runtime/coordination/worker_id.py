"""The identity of a worker process."""

import os
from dataclasses import dataclass


@dataclass(frozen=True)
class WorkerId:
    name: str  # INDEX-RANDOM, so that a replacement process has a different name
    index: int
    worker_count: int

    def has_same_index(self, worker_name: str) -> bool:
        return worker_name.startswith(f"{self.index}-")


def generate_worker_id(index: int, worker_count: int) -> WorkerId:
    return WorkerId(f"{index}-{os.urandom(4).hex()}", index, worker_count)
