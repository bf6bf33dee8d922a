"""Runs a minimal job with `streamjob run`, and reads the report that it stored."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from streamjob_api.report import Report
from streamjob_api.v1alpha1.job import API_VERSION, KIND

SCRIPTS_DIRECTORY = Path(sys.executable).parent
ENVIRON = os.environ | {"PATH": f"{SCRIPTS_DIRECTORY}{os.pathsep}{os.environ['PATH']}"}


@dataclass(frozen=True)
class RunResult:
    exit_code: int
    stderr: str
    report: Report


def run_streamjob(directory, *args):
    command = [SCRIPTS_DIRECTORY / "streamjob", *args]
    return subprocess.run(command, cwd=directory, env=ENVIRON, capture_output=True, text=True)


def run_job(directory, name="tiny", **fields):
    spec = {"inputs": [{"text": "a 1\nb 2\n"}], "output": {"path": "out"}, "parallelism": 1}
    job = {"apiVersion": API_VERSION, "kind": KIND, "metadata": {"name": name}}
    (directory / "job.yaml").write_text(json.dumps(job | {"spec": spec | fields}))
    result = run_streamjob(directory, "run", "job.yaml")
    report_paths = list(directory.glob("out/.streamjob/*/report.json"))
    assert report_paths, result.stderr
    latest_path = max(report_paths, key=lambda path: path.stat().st_mtime_ns)
    return RunResult(
        result.returncode, result.stderr, Report.model_validate_json(latest_path.read_bytes())
    )
