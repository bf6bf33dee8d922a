"""The local commands of docs/tutorial.md produce the output that the page shows."""

import os
import sys
from pathlib import Path

from tests.support import tutorial


def test_local_commands_produce_documented_output(tmp_path):
    env = {"PATH": f"{Path(sys.executable).parent}:{os.defpath}", "HOME": str(tmp_path)}
    tutorial.run_commands(tutorial.LOCAL_SECTIONS, tmp_path, env)
    assert (tmp_path / "totals/part-00000").read_text() == "east\t20\nnorth\t20\nsouth\t12\n"
