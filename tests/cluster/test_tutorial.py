"""All commands of docs/tutorial.md, including those that use a cluster."""

import os
from pathlib import Path

from tests.support import tutorial
from tests.support.cluster import STREAMJOB


def test_tutorial_runs_on_cluster(ns, tmp_path):
    env = ns.env | {"PATH": f"{Path(STREAMJOB).parent}:{os.defpath}", "HOME": str(tmp_path)}
    tutorial.run_commands(tutorial.LOCAL_SECTIONS + tutorial.CLUSTER_SECTION, tmp_path, env)
    assert ns.list_objects("sj") == []
    assert (tmp_path / "totals/_SUCCESS").exists()
