"""Deduplication, per-key serialization and retries of the work queue."""

import asyncio

from streamjob_operator.controller.workqueue import WorkQueue


def test_key_is_serialized_and_failure_blocks_no_other_key():
    async def run_scenario():
        queue, reconciled_names, unblock = WorkQueue(), [], asyncio.Event()

        async def reconcile(key):
            _, name = key
            reconciled_names.append(name)
            if name == "failing" and reconciled_names.count(name) == 1:
                raise RuntimeError
            if name == "blocked":
                await unblock.wait()

        async def wait_for_reconciles(name, expected_count):
            while reconciled_names.count(name) < expected_count:
                await asyncio.sleep(0.01)

        workers = [asyncio.create_task(queue.run_worker(reconcile)) for _ in range(2)]
        for name in ("blocked", "failing", "healthy", "healthy"):
            queue.add(("namespace", name))
        await wait_for_reconciles("blocked", 1)
        for _ in range(3):
            queue.add(("namespace", "blocked"))
        await wait_for_reconciles("failing", 2)
        assert reconciled_names == ["blocked", "failing", "healthy", "failing"]
        unblock.set()
        await wait_for_reconciles("blocked", 2)
        assert (len(queue), reconciled_names.count("blocked")) == (0, 2)
        assert not any(worker.done() for worker in workers)

    asyncio.run(run_scenario())
