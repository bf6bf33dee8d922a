"""Bounded iterators that use threads, to overlap storage latency or to use an idle core."""

from collections.abc import Callable, Generator, Iterable, Iterator
from itertools import repeat
lazy from concurrent.futures import ThreadPoolExecutor

# For requests that transfer little or no data. At 30 ms each, this is near the rate at which S3
# throttles a prefix.
SMALL_REQUEST_CONCURRENCY = 128


def map_concurrently[T, R](
    function: Callable[[T], R], items: Iterable[T], *, concurrent: bool, max_concurrency: int = 16
) -> Generator[R]:
    """Yield `function(item)` for `items` in order, using threads only if `concurrent` is set.

    At most `max_concurrency` calls are in flight or have an unconsumed result.
    """
    if not concurrent or max_concurrency == 1:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(max_concurrency) as executor:
        # `buffersize` does not count the call whose result is being awaited.
        yield from executor.map(function, items, buffersize=max_concurrency - 1)


def prefetch_items[T](items: Iterator[T], max_count: int) -> Generator[T]:
    """Yield `items`, none of which is None. A thread computes at most `max_count` in advance."""
    executor = ThreadPoolExecutor(1)
    try:
        for item in executor.map(next, repeat(items), repeat(None), buffersize=max_count):
            if item is None:
                return
            yield item
    finally:
        executor.shutdown(cancel_futures=True)
