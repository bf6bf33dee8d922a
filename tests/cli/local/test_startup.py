"""What a local run imports, and what its start-up configuration must not affect."""

import json
import re
import subprocess
import sys

import pytest

from streamjob_api.v1alpha1.job import API_VERSION, KIND
from tests.support.cli_runner import ENVIRON, SCRIPTS_DIRECTORY

# No process of a plain job may import these modules, or their submodules.
DENIED_MODULES = {
    "asyncio",
    "botocore",
    "concurrent.futures",
    "jinja2",
    "kubernetes",
    "numpy.ma",
    "numpy.random",
    "obstore",
    "pandas",
    "pyarrow.compute",
    "rich",
    "ssl",
    "streamjob.client",
    "streamjob.web",
    "streamjob_api.kubernetes",
    "streamjob_runtime.programs.builtin",
    "streamjob_runtime.programs.diagnosis",
    "streamjob_runtime.storage.remote",
    "tarfile",
    "uv",
    "xml",
    "zipfile",
}
HADOOP_ARGUMENTS = [
    "-input",
    "in",
    "-output",
    "out",
    "-mapper",
    "cat",
    "-reducer",
    "cat",
    "-numReduceTasks",
    "2",
]
SPEC = {"inputs": [{"path": "in"}], "output": {"path": "out"}, "mapper": "cat", "reducer": "cat"}


def run_command(directory, arguments, environ):
    (directory / "in").write_text("b\t1\na\t2\nb\t1\n" * 40)
    job = {"apiVersion": API_VERSION, "kind": KIND, "spec": SPEC | {"reducers": 2}}
    (directory / "job.yaml").write_text(json.dumps(job))
    command = [SCRIPTS_DIRECTORY / "streamjob", "run", "--parallelism=2", *arguments]
    result = subprocess.run(command, cwd=directory, env=environ, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stderr


def list_imports(directory, arguments):
    """Return the name of each imported module, once for each process that imports it."""
    stderr = run_command(directory, arguments, ENVIRON | {"PYTHONPROFILEIMPORTTIME": "1"})
    return re.findall(r"^import time:[ \d|]+\| +(\S+)$", stderr, re.MULTILINE)


@pytest.mark.parametrize(
    ("arguments", "unused_module"),
    [(HADOOP_ARGUMENTS, "yaml"), (["job.yaml"], "streamjob.hadoop.translate")],
)
def test_plain_job_imports_no_denied_module(tmp_path, arguments, unused_module):
    module_names = list_imports(tmp_path, arguments)
    prefixes = tuple(f"{name}." for name in [*DENIED_MODULES, unused_module])
    assert [name for name in module_names if f"{name}.".startswith(prefixes)] == []
    # No worker imports the data libraries again.
    assert (module_names.count("numpy"), module_names.count("pyarrow")) == (1, 1)


def test_scripts_inherit_only_the_library_variables_of_the_user(tmp_path):
    prefixes = ("ARROW_", "NPY_", "OPENBLAS_", "PYDANTIC_")
    environ = {name: value for name, value in ENVIRON.items() if not name.startswith(prefixes)}
    arguments = ["-input", "in", "-output", "out", "-mapper", "sh -c 'cat >/dev/null; env'"]
    run_command(tmp_path, arguments, environ | {"OPENBLAS_NUM_THREADS": "2"})
    lines = (tmp_path / "out/part-00000").read_text().splitlines()
    variables = [line.strip() for line in lines if line.startswith(prefixes)]
    assert variables == ["OPENBLAS_NUM_THREADS=2"]


@pytest.mark.parametrize(
    ("statement", "exit_code"), [("sys.exit(5)", 5), ("sys.exit('error')", 1), ("1 / 0", 1)]
)
def test_skip_finalization_keeps_exit_code_output_and_exit_handlers(statement, exit_code):
    program = f"""
import atexit, sys
from streamjob_runtime.system.startup import skip_finalization
with skip_finalization():
    atexit.register(print, "handler")
    print("body")
    {statement}
"""
    result = subprocess.run([sys.executable, "-E", "-c", program], capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (exit_code, "body\nhandler\n")
