"""Usage: python -m streamjob_runtime.pod STAGE WORKER_COUNT"""

import os
import sys

from streamjob_runtime.pod.init import fork_under_init
from streamjob_runtime.system.startup import load_numpy, suspend_gc

if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    fork_under_init()  # before the heavy imports, to minimize the memory of init
    with suspend_gc():
        load_numpy()
        from streamjob_runtime.pod.main import run_worker

    # Skip the finalization of numpy and pyarrow, which would only delay the next stage.
    os._exit(run_worker(stage_name=sys.argv[1], worker_count=int(sys.argv[2])))
