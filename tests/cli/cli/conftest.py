import pytest
from click.testing import CliRunner

from streamjob.cli.main import cli
from tests.cli.client.fixtures import *  # noqa: F403
from tests.support.stores import bucket, minio  # noqa: F401


@pytest.fixture
def run_cli(working_directory):
    """Return a function that runs a command in this process, and propagates a JobError."""
    return lambda *args, stdin=None: CliRunner().invoke(cli, args, stdin, catch_exceptions=False)


@pytest.fixture
def run_fs(run_cli, api):
    """Return a function that runs `streamjob fs` on the default volume, and returns its stdout."""
    return lambda *args, stdin=None: run_cli("fs", *args, stdin=stdin).stdout
