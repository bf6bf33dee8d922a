"""Exponential backoff with jitter, so that concurrent clients do not retry simultaneously."""

import math
lazy import random

_MAX_EXPONENT = 62  # prevents a float overflow for an unbounded `retry_index`


def compute_backoff(retry_index: int, base_seconds: float, max_seconds: float = math.inf) -> float:
    """Return the delay in seconds before retry `retry_index`, which counts from 0.

    The delay is uniformly distributed between half of a limit and the limit, which is
    `min(base_seconds * 2**retry_index, max_seconds)`.
    """
    limit = min(base_seconds * 2.0 ** min(retry_index, _MAX_EXPONENT), max_seconds)
    return random.uniform(limit / 2, limit)
