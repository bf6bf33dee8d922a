import pytest

from streamjob_runtime.system.retry import compute_backoff


@pytest.mark.parametrize(("retry_index", "limit"), [(0, 0.5), (2, 2), (5, 10), (10_000, 10)])
def test_backoff_is_exponential_bounded_and_jittered(retry_index, limit):
    delays = {compute_backoff(retry_index, 0.5, 10) for _ in range(50)}
    assert len(delays) > 1
    assert all(limit / 2 <= delay <= limit for delay in delays)
