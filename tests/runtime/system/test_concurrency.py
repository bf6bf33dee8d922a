import itertools

import pytest

from streamjob_runtime.system.concurrency import prefetch_items


def test_prefetch_preserves_the_order_and_then_raises_the_error():
    def generate_items():
        yield from range(20)
        raise ValueError("the source failed")

    items = prefetch_items(generate_items(), 4)
    assert list(itertools.islice(items, 20)) == list(range(20))
    with pytest.raises(ValueError, match="the source failed"):
        next(items)


def test_prefetch_is_bounded_and_stops_when_closed():
    source = itertools.count()
    items = prefetch_items(source, 4)
    assert next(items) == 0
    items.close()
    assert next(source) <= 5
