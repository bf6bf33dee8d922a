from tests.cli.client.fixtures import *  # noqa: F403
